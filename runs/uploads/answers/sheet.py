"""All the answers of a file, sorted into trials. Their text waits on disk."""

from collections import Counter
from typing import IO

import msgspec

from datasets.reading import Row, RowSource
from evalsite.core.spec import MOST_REPEATS
from evalsite.core.wording import count
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import storable, to_json
from runs.uploads.answers.layout import flattened
from runs.uploads.answers.matching import KnownCase, Matcher
from runs.uploads.answers.rows import Answer, RowReader

MOST_PROBLEMS = 10
MOST_TARGETS = 100
LONGEST_TARGET_NAME = 200

_decode = msgspec.json.Decoder(tuple[int, Answer]).decode


class AnswerSheet:
    def __init__(self, source: RowSource, spool: IO[bytes], selected: set[int]) -> None:
        self.targets: dict[str, int] = {}
        self.repeats = 1
        self.answered: set[int] = set()
        self.count = self.empty = self.indented = self.passed_over = 0
        self._source, self._spool, self._selected = source, spool, selected
        self._offsets: dict[tuple[int, int, int, int], int] = {}  # by case, target, repeat, turn
        self._repeat_numbers: dict[int, int] = {}
        self._rows_of: Counter[tuple[KnownCase, int, int | None, int | None]] = Counter()

    def read(self, reader: RowReader, matcher: Matcher, default_target: str) -> None:
        """Any row that can't be placed refuses the whole file."""
        problems: list[Problem] = []
        for row in self._source:
            try:
                self._add(row, reader, matcher, default_target)
            except ValueError as error:
                problems.append(self._source.problem(storable(str(error)), row.line))
                if len(problems) == MOST_PROBLEMS:
                    problems.append(self._source.problem("The rest of the file was not checked."))
                    break
        if problems:
            raise InvalidInput(*problems)
        if not self.count:
            reason = (
                "answers no case that the suite runs" if self.passed_over else "holds no answers"
            )
            raise InvalidInput(self._source.problem(f"The file {reason}."))
        self._refuse_uneven_repeats()
        if reader.unread_figures:
            figures = count(reader.unread_figures, "figure")
            self._source.note(f"Left unknown: {figures}. {reader.first_unread}")

    def answers(self, case_id: int, target: int, repeat: int) -> list[Answer]:
        """A trial's answers in the order of its turns, as far as none is missing."""
        found: list[Answer] = []
        while (offset := self._offsets.get((case_id, target, repeat, len(found)))) is not None:
            found.append(self._stored(offset)[1])
        return found

    def _stored(self, offset: int) -> tuple[int, Answer]:
        self._spool.seek(offset)
        return _decode(self._spool.readline())

    def _add(self, row: Row, reader: RowReader, matcher: Matcher, default_target: str) -> None:
        if row.fault:
            raise ValueError(row.fault)
        values = flattened(row.values)
        if row.spellings:
            values |= reader.respelt(row)
        target_name = storable(reader.label(values, "target") or default_target)
        case = matcher.case_of(values, target_name)
        if case.id not in self._selected:
            self.passed_over += 1
            return
        target = self._target(target_name)
        numbers = reader.number(values, "repeat"), reader.number(values, "turn")
        repeat, turn = self._place(case, target, *numbers)
        if (earlier := self._offsets.get(key := (case.id, target, repeat, turn))) is not None:
            raise ValueError(f"Line {self._stored(earlier)[0]} has answered '{case.name}' already.")
        answer = reader.answer(values, row.line)
        self._offsets[key] = self._spool.seek(0, 2)
        self._spool.write(f"{to_json((row.line, answer))}\n".encode())
        self.repeats = max(self.repeats, repeat + 1)
        self.answered.add(case.id)
        self.count += 1
        self.indented += answer.text.startswith(" ")
        self.empty += not (answer.text or answer.columns or answer.error or answer.messages)

    def _target(self, name: str) -> int:
        if len(name) > LONGEST_TARGET_NAME:
            raise ValueError(f"A target's name has at most {LONGEST_TARGET_NAME} characters.")
        if name not in self.targets and len(self.targets) == MOST_TARGETS:
            raise ValueError(f"The column 'target' names more than {MOST_TARGETS} targets.")
        return self.targets.setdefault(name, len(self.targets))

    def _place(
        self, case: KnownCase, target: int, number: int | None, turn: int | None
    ) -> tuple[int, int]:
        """What the row does not say follows from the order of its case's rows."""
        if turn is not None and not 0 <= turn < case.turns:
            raise ValueError(f"'{case.name}' has {case.turns} turn(s), and turns count from 0.")
        earlier = self._rows_of[case, target, number, turn]
        self._rows_of[case, target, number, turn] += 1
        repeat, turn = divmod(earlier, case.turns) if turn is None else (earlier, turn)
        if number is not None:
            repeat = self._repeat_numbers.setdefault(number, len(self._repeat_numbers))
        if repeat >= MOST_REPEATS:
            raise ValueError(f"A case may be answered at most {MOST_REPEATS:,} times.")
        return repeat, turn

    def _refuse_uneven_repeats(self) -> None:
        """A row that was pasted twice must not make every other case lack a repeat."""
        if self.repeats == 1 or self._repeat_numbers:
            return
        last = self.repeats - 1
        begun = [(case, target) for case, target, _, turn in self._rows_of if not turn]
        full = {(c, t): at for c, t in begun if (at := self._offsets.get((c.id, t, last, 0)))}
        if short := next((case for case, target in begun if (case, target) not in full), None):
            for (case, _), offset in full.items():
                message = (
                    f"'{case.name}' is answered {self.repeats} times, and '{short.name}' less "
                    "often. Remove the extra rows, or number them in a column 'repeat'."
                )
                raise InvalidInput(self._source.problem(message, self._stored(offset)[0]))
