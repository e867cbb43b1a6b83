import csv
from collections.abc import Iterator

from datasets.writing.formulas import escape
from runs.models import Run
from runs.results.exports.columns import Columns, cells, needs_payloads
from runs.results.exports.steps import step_records


class _Echo:
    def write(self, line: str) -> str:
        return line


def stream(run: Run, columns: Columns) -> Iterator[str]:
    writer = csv.writer(_Echo())
    # Without the byte-order mark, Excel reads UTF-8 as the system's code page.
    yield "\ufeff" + writer.writerow(columns)
    for record in step_records(run, payloads=needs_payloads(columns)):
        yield writer.writerow(map(_spelled, cells(record, columns)))


def _spelled(cell: str | float | bool | None) -> str | float | None:
    if isinstance(cell, bool):
        return str(cell).lower()
    return escape(cell) if isinstance(cell, str) else cell
