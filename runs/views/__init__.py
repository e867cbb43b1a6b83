"""The pages that start, list and steer runs, and those of run configurations."""
