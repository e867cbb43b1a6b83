"""A case's values, and the types and filters of its fields."""
