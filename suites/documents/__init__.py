"""The suite file's text, and its shape. No module here needs Django."""
