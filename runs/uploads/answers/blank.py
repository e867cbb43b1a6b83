"""A file of answers to fill in: a row for each turn of each case that the suite runs."""

from collections.abc import Iterator
from typing import Any

from datasets.revisions import by_id
from datasets.writing.spreadsheets import csv_chunks
from evalsite.core.cases.values import NAME_COLUMN, TURN_COLUMN
from runs.services.creating import select_for
from runs.uploads.answers.importing import freeze_for_answers
from runs.uploads.answers.layout import DATA, RESPONSE
from runs.uploads.answers.matching import turns_asked
from suites.models import Suite


def blank_answers(suite: Suite) -> Iterator[bytes]:
    """Checks the suite at once, and reads its cases as the result is consumed."""
    snapshot = freeze_for_answers(suite)
    case_ids = select_for(suite, snapshot).ids
    asked = snapshot.request_fields
    converses = any(field.per_turn and field.name in asked for field in snapshot.fields)
    answers = list(dict.fromkeys(["answer", *snapshot.requests[0].columns]))
    header = [NAME_COLUMN, *[TURN_COLUMN] * converses]
    header += [DATA + name for name in asked] + [RESPONSE + name for name in answers]

    def rows() -> Iterator[list[Any]]:
        for case in (revision.value() for revision in by_id(case_ids)):
            for turn, data in enumerate(case.as_written().turn_data()[: turns_asked(case, asked)]):
                yield [
                    case.name,
                    *[turn] * converses,
                    *map(data.get, asked),
                    *[None] * len(answers),
                ]

    return csv_chunks(header, rows(), bom=True)
