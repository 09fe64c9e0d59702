"""Synthetic data: generating it, validating its rows, and auditing it against the original."""
