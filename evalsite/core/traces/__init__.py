"""Turns OpenTelemetry exports into conversations: bodies, to parts, to a transcript."""
