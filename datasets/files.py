"""The files that file fields refer to.

A value is a reference, `files/<hash of the content>/<file name>`. Content is stored once for
each dataset under its hash and never changed, so every version keeps the files that it had.
"""

import hashlib
import re
from contextlib import suppress
from io import BytesIO
from typing import IO
from uuid import UUID

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from evalsite.core.cases import config
from evalsite.errors import NotFound, TooLarge

_REFERENCE = re.compile(r"files/([0-9a-f]{32})/([^/]+)")
_UNFIT = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_MAX_FILENAME = 200


def file_name(reference: str) -> str:
    return reference.rpartition("/")[2]


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def _safe_name(name: str) -> str:
    base = _UNFIT.sub("_", file_name(name.replace("\\", "/")))[-_MAX_FILENAME:]
    return base if base.strip(". ") else "file"


class FileStore:
    """One dataset's files. With `pretend`, it answers as if it had stored what it was given."""

    def __init__(self, dataset_id: UUID | str, *, pretend: bool = False) -> None:
        self._folder = f"datasets/{UUID(str(dataset_id))}"
        self._pretend = pretend
        self._present: dict[str, bool] = {}
        # Once this is set, what is added stays in it, by digest, and can be read.
        self.held: dict[str, bytes] | None = None

    def has(self, reference: str) -> bool:
        match = _REFERENCE.fullmatch(reference)
        return match is not None and self._has_digest(match[1])

    def add(self, name: str, stream: IO[bytes]) -> str:
        """Store a file, and return the reference to it."""
        content = stream.read(config.MAX_ATTACHMENT_BYTES + 1)
        if len(content) > config.MAX_ATTACHMENT_BYTES:
            limit = config.megabytes(config.MAX_ATTACHMENT_BYTES)
            raise TooLarge(f"The file '{_safe_name(name)}' is over the limit of {limit}.")
        digest = hashlib.sha256(content).hexdigest()[:32]
        if not self._pretend and not self._has_digest(digest):
            default_storage.save(f"{self._folder}/{digest}", ContentFile(content))
        if self.held is not None:
            self.held[digest] = content
        self._present[digest] = True
        return f"files/{digest}/{_safe_name(name)}"

    def open(self, reference: str) -> IO[bytes]:
        if not self.has(reference):
            raise NotFound(f"The dataset has no file '{reference[:300]}'.")
        digest = reference.split("/")[1]
        if self.held and digest in self.held:
            return BytesIO(self.held[digest])
        return default_storage.open(f"{self._folder}/{digest}")

    def read(self, reference: str) -> tuple[str, str, bytes]:
        """The name, content type and content of the file that a file field's value refers to."""
        import mimetypes

        with self.open(reference) as stream:
            name = file_name(reference)
            return name, mimetypes.guess_type(name)[0] or "application/octet-stream", stream.read()

    def copy_to(self, other: "FileStore") -> None:
        for digest in self._digests():
            with default_storage.open(f"{self._folder}/{digest}") as stream:
                other.add(digest, stream)

    def delete_all(self) -> None:
        for digest in self._digests():
            default_storage.delete(f"{self._folder}/{digest}")

    def _has_digest(self, digest: str) -> bool:
        if digest not in self._present:
            self._present[digest] = default_storage.exists(f"{self._folder}/{digest}")
        return self._present[digest]

    def _digests(self) -> list[str]:
        with suppress(FileNotFoundError):
            return default_storage.listdir(self._folder)[1]
        return []


def read_file(dataset_id: UUID | str, reference: str) -> tuple[str, str, bytes]:
    return FileStore(dataset_id).read(reference)
