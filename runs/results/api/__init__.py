"""The API routes of results."""
