"""Kinds of span that a model may lean on, and edits that keep a text well-formed."""
