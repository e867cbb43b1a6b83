"""A queue as a file: its labels, and empty rows for the answers that have none yet.

It holds no judge's score, so it can be filled in blind and imported again.
"""

import csv
import io
from collections.abc import Iterator
from typing import Any

from django.http import StreamingHttpResponse

from datasets.writing.formulas import escape
from evalsite.core.cases.values import NAME_COLUMN
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import storable, to_json
from runs.review.answers import answers_by_number, batches
from runs.review.judges import judge_of
from runs.review.labels import opinions_of
from runs.review.models import ReviewQueue

CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}
LABEL_COLUMNS = ("verdict", "comment", "reviewer", "source")
# A spreadsheet's cell holds 32,767 characters. The answer's id says which answer it is.
LONGEST_CELL = 30_000


def export_labels(queue: ReviewQueue, file_format: str, *, blank: bool = False) -> Iterator[bytes]:
    """`blank` leaves all labels out, for a further reviewer."""
    if file_format not in CONTENT_TYPES:
        raise InvalidInput(Problem("Labels are exported as csv or jsonl.", ("format",)))
    rows = _rows(queue, blank)
    if file_format == "jsonl":
        return (f"{to_json(row)}\n".encode() for row in rows)
    return _csv(_columns(queue), rows)


def _columns(queue: ReviewQueue) -> tuple[str, ...]:
    answers = ("answer_a", "answer_b") if queue.is_of_pairs else ("answer",)
    return (NAME_COLUMN, "repeat", "question", *answers, *LABEL_COLUMNS, "answer_id")


def _rows(queue: ReviewQueue, blank: bool) -> Iterator[dict[str, Any]]:
    opinions, judge, columns = opinions_of(queue), judge_of(queue), _columns(queue)
    for items in batches(list(queue.items.all())):
        answers = answers_by_number(queue.run, [item.trial_number for item in items])
        for item in items:
            answer = answers[item.trial_number]
            asked = (
                item.case_name,
                answer.trial.repeat,
                answer.question,
                *judge.shown(answer).values(),
            )
            labels = [] if blank else opinions[item.subject].labels
            given = [[getattr(label, name) for name in LABEL_COLUMNS] for label in labels]
            for label in given or [[""] * len(LABEL_COLUMNS)]:
                yield dict(zip(columns, (*asked, *label, item.answer_id), strict=True))


def _csv(columns: tuple[str, ...], rows: Iterator[dict[str, Any]]) -> Iterator[bytes]:
    yield "\ufeff".encode() + _line(columns)  # the mark tells Excel that it is UTF-8
    for row in rows:
        yield _line([escape(storable(str(value)[:LONGEST_CELL])) for value in row.values()])


def _line(cells: Any) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()


def labels_response(queue: ReviewQueue, file_format: str, *, blank: bool) -> StreamingHttpResponse:
    chunks = export_labels(queue, file_format, blank=blank)
    response = StreamingHttpResponse(chunks, content_type=CONTENT_TYPES[file_format])
    name = f"labels-{queue.short_id}.{file_format}"
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    return response
