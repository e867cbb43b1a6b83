"""Plays and scores a run's trials. `docs/architecture.md` says how the parts fit."""
