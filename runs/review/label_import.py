"""Labels from a file: all of them, or none and a list of what is wrong."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from django.db import transaction

from datasets.reading import ReadOptions, Row, open_rows
from evalsite.accounts import audit
from evalsite.errors import InvalidInput, Problem, TooLarge
from evalsite.jsontext import as_text, storable
from runs.review.answers import Answer, answered_trials, answers_of, batches
from runs.review.labels import new_label, store_labels, verdict_words
from runs.review.models import Label, ReviewItem, ReviewQueue
from runs.review.queues import MOST_ANSWERS, add_answers, locked

MOST_LABELS = 50_000
MOST_PROBLEMS = 20

# A header, without its case, spaces and punctuation, to the column that it means.
_HEADERS = {
    **dict.fromkeys(("testcasename", "case", "casename", "name"), "case"),
    **dict.fromkeys(("verdict", "label", "passed"), "verdict"),
    **dict.fromkeys(("comment", "comments", "note", "notes"), "comment"),
    **{name: name for name in ("reviewer", "source", "repeat", "answer", "answerid")},
}
_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "p", "yes", "y", "true", "1", "1.0"), Label.Verdict.PASS),
    **dict.fromkeys(("fail", "failed", "f", "no", "n", "false", "0", "0.0"), Label.Verdict.FAIL),
    **dict.fromkeys(("tie", "t", "equal", "same"), Label.Verdict.TIE),
    "a": Label.Verdict.A,
    "b": Label.Verdict.B,
    **dict.fromkeys(("unsure", "u", "?"), Label.Verdict.UNSURE),
}
_SOURCES = {
    "human": Label.Source.HUMAN,
    **dict.fromkeys(("model", "model-labelled", "model-labeled"), Label.Source.MODEL),
}


class _Entry(NamedTuple):
    line: int
    cells: dict[str, str]


def import_labels(
    queue: ReviewQueue,
    path: Path,
    *,
    actor: str,
    name: str | None = None,
    reviewer: str = "",
    model_labelled: bool = False,
    encoding: str | None = None,
) -> dict[str, int]:
    """`reviewer` and `model_labelled` are for rows that don't say. Answers outside the sample
    join the queue, and count for calibration but not for the corrected score."""
    reading = _Reading(queue, name or str(path))
    with open_rows(path, ReadOptions(encoding=encoding or None), name=name) as rows:
        entries = reading.read(rows)
    answers = reading.find_answers(entries)
    source = Label.Source.MODEL if model_labelled else Label.Source.HUMAN
    defaults = {"reviewer": reviewer or ("model" if model_labelled else ""), "source": source}
    with transaction.atomic():
        locked(queue)
        known = queue.items.count()
        items = add_answers(queue, (answer for _, answer in answers))
        for entry, answer in answers:
            reading.take(defaults | entry.cells, entry.line, items[answer.trial.number], actor)
        if reading.problems:
            raise InvalidInput(*sorted(reading.problems, key=lambda p: p.line or 0)[:MOST_PROBLEMS])
        before = queue.labels.count()
        store_labels(reading.labels.values())
        added = queue.labels.count() - before
        audit.record(actor, "import labels", queue, labels=len(reading.labels))
    return {
        "added": added,
        "replaced": len(reading.labels) - added,
        "without_verdict": reading.without_verdict,
        "outside_sample": len(items) - known,
    }


class _Reading:
    def __init__(self, queue: ReviewQueue, file: str) -> None:
        self._queue, self._file = queue, file
        self.problems: list[Problem] = []
        self.labels: dict[tuple[str, str], Label] = {}
        self.without_verdict = 0

    def read(self, rows: Any) -> list[_Entry]:
        entries = []
        for row in rows:
            cells = self._cells(row)
            if row.fault:
                self._refuse(row.line, row.fault)
            elif "verdict" in cells:
                entries.append(_Entry(row.line, cells))
            else:
                self.without_verdict += 1
            if len(entries) > MOST_LABELS:
                message = f"A file may hold at most {MOST_LABELS:,} labels."
                raise TooLarge(Problem(message, file=self._file))
        if not entries and not self.problems:
            words = verdict_words(self._queue)
            message = f"No row has a verdict. Put {words} in a column named `verdict`."
            raise InvalidInput(Problem(message, file=self._file))
        return entries

    def find_answers(self, entries: list[_Entry]) -> list[tuple[_Entry, Answer]]:
        queue = self._queue
        # The id finds the case even if a spreadsheet has made a number or a date of its name.
        name_of = dict(queue.items.values_list("answer_id", "case_name"))
        names = [
            name_of.get(e.cells.get("answerid", "")) or e.cells.get("case", "") for e in entries
        ]
        if len(set(names)) > MOST_ANSWERS:
            raise TooLarge(f"A queue holds at most {MOST_ANSWERS:,} answers.")
        trials = answered_trials(queue.run).filter(target=queue.target)
        by_name = defaultdict(list)
        for batch in batches(sorted(set(names))):
            for answer in answers_of(queue.run, trials.filter(case_name__in=batch)):
                by_name[answer.trial.case_name].append(answer)
        drawn = set(queue.items.values_list("trial_number", flat=True))
        found = []
        for entry, name in zip(entries, names, strict=True):
            try:
                found.append((entry, _pick(by_name[name], name, entry.cells, drawn)))
            except InvalidInput as error:
                self._refuse(entry.line, str(error))
        return found

    def take(self, cells: dict[str, str], line: int, item: ReviewItem, actor: str) -> None:
        verdict, source = (
            _VERDICTS.get(cells["verdict"].lower()),
            _SOURCES.get(cells["source"].lower()),
        )
        if verdict is None or verdict not in self._queue.verdicts:
            words = verdict_words(self._queue)
            return self._refuse(line, f"'{cells['verdict']:.40}' is not {words}.")
        if source is None:
            return self._refuse(line, f"The source '{cells['source']:.40}' is not human or model.")
        details = {"reviewer": cells["reviewer"], "comment": cells.get("comment", "")}
        try:
            label = new_label(item, verdict, actor=actor, source=source, **details)
        except InvalidInput as error:
            return self._refuse(line, str(error))
        if self.labels.setdefault((label.subject, label.reviewer), label).verdict != verdict:
            self._refuse(
                line, f"An earlier row has another verdict by {label.reviewer} on this answer."
            )
        return None

    def _cells(self, row: Row) -> dict[str, str]:
        cells: dict[str, str] = {}
        for header, value in row.values.items():
            column = _HEADERS.get(re.sub("[^a-z]", "", header.lower()))
            text = "" if value is None else storable(as_text(value)).strip()
            if column and text:
                cells.setdefault(column, text)
        return cells

    def _refuse(self, line: int, message: str) -> None:
        self.problems.append(Problem(message, file=self._file, line=line))


def _pick(answers: list[Answer], name: str, cells: dict[str, str], drawn: set[int]) -> Answer:
    if not name:
        raise InvalidInput("The row names no case. Add a column `testCaseName`.")
    if not answers:
        raise InvalidInput(f"The run has no answer to a case named '{name:.80}'.")
    if "answerid" in cells:
        answers = [each for each in answers if each.id == cells["answerid"]]
    elif "answer" in cells:
        answers = [each for each in answers if each.text.split() == cells["answer"].split()]
    elif "repeat" in cells:
        answers = [each for each in answers if str(each.trial.repeat) == cells["repeat"]]
    if not answers:
        raise InvalidInput(f"This label is for another answer to '{name:.80}' than the run's.")
    answers = [each for each in answers if each.trial.number in drawn] or answers
    if len({each.id for each in answers}) > 1:
        raise InvalidInput(f"'{name:.80}' has several answers. Say which in a column `repeat`.")
    return answers[0]
