"""Answers that were made elsewhere, scored as a run of a suite."""
