"""The metrics service, and its callers. Nothing here needs Django."""
