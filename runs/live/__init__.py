"""Live traffic: conversations that were recorded elsewhere, and the monitors that score them."""
