"""The REST routes of runs, estimates and run configurations."""
