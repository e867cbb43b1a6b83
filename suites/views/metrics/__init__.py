"""A suite's Metrics tab: its metrics and its score settings."""
