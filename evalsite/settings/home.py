"""The folder that holds evalsite's state, and the keys that are made there on first use."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalsite.errors import InvalidInput


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(
            f"{error.filename} can't be used: {error.strerror}. "
            "Set EVALSITE_HOME to a folder that you can write to."
        ) from None


@_explained()
def find_home() -> Path:
    if not (folder := os.environ.get("EVALSITE_HOME")):
        from platformdirs import user_data_dir

        folder = user_data_dir("evalsite", appauthor=False)
    home = Path(folder).expanduser().resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


@_explained()
def kept_key(path: Path) -> str:
    """The random key in this file, which is written if it is missing."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole, and only once if two processes start together.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
