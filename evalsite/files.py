"""Writing a file whole or not at all, and telling a full disk from other faults."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from evalsite.errors import InvalidInput, Problem

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite says "disk I/O error" when it is the log or its index that can't grow.
SQLITE_NO_ROOM = (
    "SQLITE_FULL",
    "SQLITE_IOERR_WRITE",
    "SQLITE_IOERR_SHMOPEN",
    "SQLITE_IOERR_SHMSIZE",
)
POSTGRES_DISK_FULL = "53100"


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[IO[bytes]]:
    """A stream whose content becomes the file's if the block ends well. Else the old one stays.

    Folders are made if need be. Only its owner may read a `private` file.
    """
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                yield stream
        else:
            with draft_of(Path(os.path.realpath(path)), private=private) as draft:
                yield draft
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unwritable(str(path), error) from error


def unwritable(name: str, error: OSError) -> InvalidInput:
    return InvalidInput(Problem(f"It can't be written: {error.strerror or error}.", file=name))


def _is_stream(path: Path) -> bool:
    """A pipe or a device. `/dev/stdout` is one even where the shell has pointed it at a file."""
    is_descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (path.exists() and not path.is_file())


@contextmanager
def draft_of(path: Path, *, private: bool = False) -> Iterator[IO[bytes]]:
    """Like `replacing`, for a file of our own, whose faults are no bad input."""
    path.parent.mkdir(parents=True, exist_ok=True)
    exists = path.exists()
    if exists and not os.access(path, os.W_OK):  # a rename would ignore that it is read-only
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    folder = path.parent
    if exists and not os.access(folder, os.W_OK):
        folder = Path(tempfile.gettempdir())
    draft = folder / f".evalsite-{secrets.token_hex(8)}.part"
    draft.touch(0o600 if private or exists else 0o666, exist_ok=False)
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if exists and not private:
            with suppress(OSError):  # some mounted file systems have no modes
                shutil.copymode(path, draft)
        try:
            draft.replace(path)
        except OSError as error:
            if not exists or error.errno in NO_ROOM:
                raise
            # A file that is mounted by itself, or is in another's folder, can only be refilled.
            shutil.copyfile(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def lack_of_room(error: BaseException | None) -> str | None:
    """What the system said, if a full disk lies behind this error, however it was wrapped."""
    waiting, seen = [error], set()
    while waiting:
        if (error := waiting.pop()) is None or id(error) in seen:
            continue
        seen.add(id(error))
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            return str(error.strerror)
        if isinstance(error, FileNotFoundError) and "No usable temporary" in str(error):
            return "No folder for temporary files can be written to"
        if getattr(error, "sqlite_errorname", None) in SQLITE_NO_ROOM:
            return f"The database can't be written: {error}"
        if getattr(error, "sqlstate", None) == POSTGRES_DISK_FULL:
            return "The database's server has no space left"
        waiting += [error.__cause__, error.__context__]
        if isinstance(error, BaseExceptionGroup):
            waiting += error.exceptions
    return None
