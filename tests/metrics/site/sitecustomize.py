"""Logs what a process connects to, looks up and reads of `.env` files, and refuses
anything that would leave this machine."""

import json
import os
import sys

NETWORK = {
    "socket.connect": 1,
    "socket.sendto": 1,
    "socket.getaddrinfo": 0,
    "socket.gethostbyname": 0,
}


def watch(event, arguments):
    if event in NETWORK:
        place = arguments[NETWORK[event]]
    elif event == "open" and os.path.basename(str(arguments[0])).startswith(".env"):  # noqa: PTH119
        place = str(arguments[0])
    else:
        return
    os.write(log, json.dumps([event, place], default=str).encode() + b"\n")
    if event in NETWORK and "127.0.0.1" not in str(place):
        raise OSError(f"{place} is not on this machine")


if path := os.environ.get("EVALSITE_TEST_EVENTS"):
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    sys.addaudithook(watch)
