"""Opening gzip files and ZIP files, of which a workbook is one, within the limits."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from datasets.reading.rows import Opener
from evalsite.core.cases import config
from evalsite.errors import InvalidInput, Problem, TooLarge

DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
_ENCRYPTED = 0x1


@contextmanager
def open_package(name: str, stream: IO[bytes], kind: str) -> Iterator[zipfile.ZipFile]:
    """`zipfile` reads no more than an entry's stated size, so those sizes can be trusted."""
    try:
        with zipfile.ZipFile(stream) as package:
            _check(name, package.infolist())
            yield package
    except DAMAGE as error:
        message = f"This is not {kind}, or it is damaged or locked by a password ({error})."
        raise InvalidInput(Problem(message, file=name)) from None


def unpacked(name: str, opener: Opener) -> Opener:
    """A gzip file does not state its size, so it is read through once, before any row is."""

    def open_inside() -> IO[bytes]:
        stream = opener()
        inside = gzip.GzipFile(fileobj=stream)
        inside.myfileobj = cast(io.FileIO, stream)  # which it closes with itself
        return cast(IO[bytes], inside)

    try:
        with open_inside() as stream:
            while stream.read(config.MEGABYTE):
                check_unpacked(name, stream.tell())
    except (gzip.BadGzipFile, *DAMAGE) as error:
        message = f"This is not a gzip file, or it is damaged ({error})."
        raise InvalidInput(Problem(message, file=name)) from None
    return open_inside


def check_unpacked(name: str, size: int) -> None:
    if size > (limit := config.max_unpacked_bytes()):
        message = f"Unpacked, it is over the limit of {config.megabytes(limit)}."
        raise TooLarge(Problem(message, file=name))


def _check(name: str, entries: list[zipfile.ZipInfo]) -> None:
    if len(entries) > config.MAX_ARCHIVE_ENTRIES:
        message = f"It holds more than {config.MAX_ARCHIVE_ENTRIES:,} files, which is the limit."
        raise TooLarge(Problem(message, file=name))
    check_unpacked(name, sum(entry.file_size for entry in entries))
    if any(entry.flag_bits & _ENCRYPTED for entry in entries):
        raise InvalidInput(Problem("It is locked by a password. Save it without one.", file=name))
