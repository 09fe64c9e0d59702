"""Text to arrays."""
