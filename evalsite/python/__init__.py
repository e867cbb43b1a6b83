"""`evalsite.evaluate()`, and Python functions as targets and metrics."""
