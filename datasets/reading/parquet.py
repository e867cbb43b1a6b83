"""Parquet files, as benchmarks are published. They need the extra `parquet`."""

import base64
import datetime as dt
import math
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from datasets.reading.packages import check_unpacked
from datasets.reading.rows import Opener, Row, RowSource
from evalsite.core.cases import config
from evalsite.core.cases.values import Spellings, spell
from evalsite.errors import InvalidInput, TooLarge

_BATCH_ROWS = 256
_BYTES_AT_ONCE = 32 * config.MEGABYTE
# What pandas calls an index that has no name.
_INDEX = "__index_level_"


class ParquetSource(RowSource):
    """A row's line is its number, from 1."""

    def __init__(self, name: str, opener: Opener) -> None:
        super().__init__(name)
        self._opener = opener
        with self._opened() as file:
            names, metadata = file.schema_arrow.names, file.metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_unpacked(name, sum(group.total_byte_size for group in groups))
        self.columns = [each for each in names if not each.startswith(_INDEX)]
        if len(self.columns) > config.MAX_FIELDS + 2:
            message = f"There are {len(names):,} columns; the limit is {config.MAX_FIELDS}."
            raise TooLarge(self.problem(message))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import pyarrow
            from pyarrow import parquet
        except ImportError:
            message = "Parquet needs `pip install pyarrow`."
            raise InvalidInput(self.problem(message)) from None
        try:
            with self._opener() as stream:
                # Read as dictionaries, a text that many rows share is held once.
                texts = [each.path for each in parquet.ParquetFile(stream).schema]
                yield parquet.ParquetFile(stream, read_dictionary=texts)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            message = f"This is not a Parquet file, or it is damaged ({error})."
            raise InvalidInput(self.problem(message)) from None

    def __iter__(self) -> Iterator[Row]:
        size = 0
        for line, stored in enumerate(self._records(), start=1):
            size += _size(stored)
            check_unpacked(self.name, size)
            yield _row(line, stored)

    def _records(self) -> Iterator[dict[str, Any]]:
        with self._opened() as file:
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                    batch = _with_short_floats(batch.select(self.columns))
                    step = max(1, _BYTES_AT_ONCE // (batch.nbytes + 1))
                    for start in range(0, len(batch), step):
                        yield from batch.slice(start, step).to_pylist(maps_as_pydicts="strict")


def _with_short_floats(batch: Any) -> Any:
    """Widened as it is, a 32-bit 0.1 would be 0.10000000149011612."""
    for index, field in enumerate(batch.schema):
        if field.type == "float32":
            wide = batch.column(index).cast("string").cast("float64")
            batch = batch.set_column(index, field.name, wide)
    return batch


def _size(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 1


def _row(line: int, stored: dict[str, Any]) -> Row:
    spellings: Spellings = {}
    try:
        values = {name: _json(value) for name, value in stored.items()}
    except ValueError as error:
        return Row(line, {}, str(error))
    for name, value in stored.items():
        if isinstance(value, Decimal) and f"{value:f}" != repr(values[name]):
            spell(spellings, name, values[name], f"{value:f}")
    return Row(line, {k: v for k, v in values.items() if v is not None}, None, spellings)


def _json(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        if math.isinf(value):
            raise ValueError("It has an infinite number, which a case can't hold.")
        return None if math.isnan(value) else float(value)
    if isinstance(value, dict):
        # Hugging Face stores an image or a sound in this way.
        if value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes):
            return _file(value["path"], value["bytes"])
        return {str(key): _json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return _file(None, value)
    return value.isoformat(" ") if isinstance(value, dt.datetime) else str(value)


def _file(name: str | None, content: bytes) -> dict[str, str]:
    """A target is told a file's kind by its extension."""
    extension = {b"\x89PN": ".png", b"\xff\xd8\xff": ".jpg"}.get(content[:3], "")
    return {"$file": name or f"file{extension}", "base64": base64.b64encode(content).decode()}
