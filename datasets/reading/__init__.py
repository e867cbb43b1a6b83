"""The one reader of tabular files, for the pages, the API, the command line and suite files.

with open_rows(path) as source:
    for row in source:
        print(row.line, row.values, row.fault)
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePath

from datasets.reading.packages import unpacked
from datasets.reading.rows import Opener, ReadOptions, Row, RowSource
from evalsite.core.cases import config
from evalsite.errors import InvalidInput, Problem, TooLarge

__all__ = [
    "COLUMNS_HELP",
    "EXTENSIONS",
    "ReadOptions",
    "Row",
    "RowSource",
    "check_file",
    "is_file_name",
    "open_rows",
    "stem_of",
]

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".jsonl", ".ndjson", ".json")
EXTENSIONS = (*DELIMITED, *JSON, ".xlsx", ".parquet", ".zip", ".gz")
_GZIPPED = tuple(f"{each}.gz" for each in (*DELIMITED, *JSON))
SMALL_BYTES = 1_000_000
COLUMNS_HELP = "For a table with no header: the names of its columns, separated by commas."


def is_file_name(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def stem_of(name: str) -> str:
    """`faq` for both `faq.csv` and `faq.jsonl.gz`."""
    stem = PurePath(name).stem
    return PurePath(stem).stem if name.lower().endswith(_GZIPPED) else stem


def check_file(name: str, size: int) -> None:
    """Refuse a file by its name and size alone."""
    if PurePath(name).suffix.lower() not in EXTENSIONS:
        message = (
            "This kind of file can't be read. Use .csv, .tsv, .xlsx, .json, .jsonl, .parquet "
            "or .zip."
        )
        raise InvalidInput(Problem(message, file=name))
    if name.lower().endswith(".gz") and not name.lower().endswith(_GZIPPED):
        message = "The name must say what is inside: .jsonl.gz, .json.gz, .csv.gz or .tsv.gz."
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
    if extension == ".gz":
        opener, extension = unpacked(name, opener), PurePath(name[:-3]).suffix.lower()
    if options.columns and extension in (*JSON, ".parquet"):
        message = (
            "This file names its own fields. Names for columns are for a table with no header."
        )
        raise InvalidInput(Problem(message, file=name))
    if extension == ".parquet":
        from datasets.reading.parquet import ParquetSource

        return ParquetSource(name, opener)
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
