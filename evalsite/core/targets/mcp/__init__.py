"""MCP toolsets, through the official SDK. Import this late: the SDK is slow to load."""

import logging

# The SDK logs tracebacks that quote replies. Every failure reaches its call as a `CallError`.
for _name in ("mcp.client", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False
