"""What runs in the user's own process: `evaluate`, and the host of their functions."""
