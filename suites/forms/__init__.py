"""The forms of the suite pages."""
