"""Asking a model to judge, and reading its answer."""
