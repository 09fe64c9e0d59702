"""Results to text, JSON, Markdown, tables and figures. Formatting only."""
