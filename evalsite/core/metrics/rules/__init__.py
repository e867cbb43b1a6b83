"""The metrics that need no model, and run in the process that asks for them."""
