"""Plays and scores trials side by side, within a target's limits and a budget."""
