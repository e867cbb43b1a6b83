"""Uploaded files: as local paths for the reader, and kept between a preview and its import."""

import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from django.core.files.storage import default_storage
from django.core.files.uploadedfile import UploadedFile

from datasets.reading import check_file
from evalsite.accounts.models import Project
from evalsite.errors import InvalidInput

KEPT_SECONDS = 24 * 60 * 60
_FOLDER = "imports"
_TOKEN = re.compile(r"[0-9]+-[0-9a-f]{32}")


@contextmanager
def as_path(stream: IO[bytes] | UploadedFile) -> Iterator[Path]:
    if on_disk := getattr(stream, "temporary_file_path", None):
        yield Path(on_disk())
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield path


def keep(project: Project, upload: Any) -> str:
    """Returns a token. The file goes to storage, since another server may get the next step."""
    check_file(upload.name, upload.size)
    _forget_old_ones()
    token = f"{int(time.time())}-{secrets.token_hex(16)}"
    default_storage.save(_place(project, token), upload)
    return token


@contextmanager
def kept(project: Project, token: str) -> Iterator[Path]:
    if not _TOKEN.fullmatch(token) or not default_storage.exists(_place(project, token)):
        raise InvalidInput("The file is no longer here: it was imported, or has expired.")
    with default_storage.open(_place(project, token)) as stream, as_path(stream) as path:
        yield path


def forget(project: Project, token: str) -> None:
    default_storage.delete(_place(project, token))


def _place(project: Project, token: str) -> str:
    return f"{_FOLDER}/{token}-{project.pk.hex}"


def _forget_old_ones() -> None:
    with suppress(FileNotFoundError):
        for name in default_storage.listdir(_FOLDER)[1]:
            stamp = name.partition("-")[0]
            if stamp.isdecimal() and int(stamp) < time.time() - KEPT_SECONDS:
                default_storage.delete(f"{_FOLDER}/{name}")
