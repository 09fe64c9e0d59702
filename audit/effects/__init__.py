"""Isolated effects of language: text and statistics joined."""
