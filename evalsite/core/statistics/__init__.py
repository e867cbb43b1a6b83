"""Scores, intervals and paired tests as plain functions. `docs/statistics.md` has the methods."""
