"""Calling a target: addresses, retries, secrets and prices."""
