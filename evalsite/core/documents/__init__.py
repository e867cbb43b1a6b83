"""A suite file's text, and its shape."""
