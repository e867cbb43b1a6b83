"""The one reader of tabular files, for the pages, the API, the command line and suite files.

with open_rows(path) as source:
    for row in source:
        print(row.line, row.values, row.fault)
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePath

from datasets import config
from datasets.reading.rows import Opener, ReadOptions, Row, RowSource
from evalsite.errors import InvalidInput, Problem, TooLarge

__all__ = [
    "EXTENSIONS",
    "ReadOptions",
    "Row",
    "RowSource",
    "check_file",
    "is_file_name",
    "open_rows",
]

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".jsonl", ".ndjson", ".json")
EXTENSIONS = (*DELIMITED, *JSON, ".xlsx", ".zip")
SMALL_BYTES = 1_000_000


def is_file_name(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def check_file(name: str, size: int) -> None:
    """Refuse a file by its name and size alone."""
    if PurePath(name).suffix.lower() not in EXTENSIONS:
        message = "This kind of file can't be read. Use .csv, .tsv, .xlsx, .json, .jsonl or .zip."
        raise InvalidInput(Problem(message, file=name))
    if size > (limit := config.max_file_bytes()):
        message = f"The file is over the limit of {config.megabytes(limit)}."
        raise TooLarge(Problem(message, file=name))


@contextmanager
def open_rows(
    path: Path, options: ReadOptions | None = None, *, name: str | None = None
) -> Iterator[RowSource]:
    """`name` is the file's name for the user, where `path` is a temporary copy of it."""
    name = name or str(path)
    try:
        with path.open("rb"):
            check_file(name, size := path.stat().st_size)
    except OSError as error:
        raise InvalidInput(Problem(f"It can't be read: {error.strerror}.", file=name)) from None
    with ExitStack() as stack:
        source = _source(name, lambda: path.open("rb"), options or ReadOptions(), stack)
        source.is_small = name.lower().endswith(DELIMITED + JSON) and size <= SMALL_BYTES
        yield source


def _source(name: str, opener: Opener, options: ReadOptions, stack: ExitStack) -> RowSource:
    extension = PurePath(name).suffix.lower()
    if extension in DELIMITED:
        from datasets.reading.delimited import DelimitedSource

        return DelimitedSource(name, opener, options)
    if extension in JSON:
        from datasets.reading.json_rows import JsonSource

        return JsonSource(name, opener, options)
    if extension == ".xlsx":
        from datasets.reading.workbook import WorkbookSource

        return WorkbookSource(name, opener, options)
    from datasets.reading.archive import ArchiveSource

    return ArchiveSource(name, opener, stack, partial(_source, options=options, stack=stack))
