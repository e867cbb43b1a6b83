"""Users' Python functions as targets and metrics. They run in another process, their *host*."""
