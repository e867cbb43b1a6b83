"""Opens a server's socket before the server starts."""

import socket

from evalsite.errors import InvalidInput


def listen(host: str, port: int) -> socket.socket:
    """Bound here, so that a taken port is a clear error and port 0 can be reported."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        message = f"Can't listen on {host}:{port}: {reason}. Choose another --host or --port."
        raise InvalidInput(message) from None


def address_of(listener: socket.socket, host: str) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
