"""Asking a model: classifiers in any form, and chat servers."""
