"""Runs whose replies were made elsewhere: played by a pipeline, or read from a file of answers."""
