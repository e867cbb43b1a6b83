"""Server-sent events."""

_BOM = b"\xef\xbb\xbf"


class EventParser:
    """Takes a stream in pieces of any size, and gives the data of each finished event."""

    def __init__(self) -> None:
        self._partial_line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._partial_line.append(piece)
            if not piece.endswith((b"\n", b"\r")):
                break
            line = b"".join(self._partial_line).rstrip(b"\r\n").removeprefix(_BOM)
            self._partial_line.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                if data := b"\n".join(self._data):
                    events.append(data)
                self._data.clear()
        return events

    def close(self) -> list[bytes]:
        """The last event, if the stream ended after its line but without the blank one."""
        unfinished = b"".join(self._partial_line).rstrip()
        if unfinished and not unfinished.endswith(b"[DONE]"):
            return []
        self._after_return = False
        return self.feed(b"\n\n")
