"""Gathers the rows that are the turns of one case, wherever in the file they are."""

import pickle
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain

from datasets.naming import NameLedger
from datasets.reading import Row, RowSource
from evalsite.core.cases import config
from evalsite.core.cases.values import NAME_COLUMN, TURN_COLUMN
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text, storable


def name_of(row: Row) -> str:
    name = row.values.get(NAME_COLUMN)
    return "" if name is None else storable(as_text(name).strip())


def turn_index(row: Row) -> int | None:
    text = as_text(row.values.get(TURN_COLUMN)).strip()
    match = re.fullmatch(r"([0-9]{1,9})(\.0+)?", text)
    return int(match[1]) if match else None


class TurnRows:
    """Gives a row that is no turn as it is, and a conversation's rows as a list, where it starts.

    A file that was sorted by another column has them apart. The later ones wait on disk.
    """

    def __init__(self, source: RowSource, rows: Callable[[], Iterator[Row]]) -> None:
        self._source, self._rows = source, rows
        self._disk: sqlite3.Connection | None = None
        self._are_apart = False

    def __iter__(self) -> Iterator[Row | list[Row]]:
        for place, each in enumerate(self._adjacent()):
            if not isinstance(each, list):
                yield each
                continue
            disk = self._disk = self._disk or self._set_later_rows_aside()
            if self._are_apart:
                query = "SELECT place, rows FROM later WHERE name = ? ORDER BY place"
                later = disk.execute(query, (name_of(each[0]),))
                if first := later.fetchone():
                    if first[0] <= place:
                        continue
                    for _, rows in chain([first], later):
                        each += pickle.loads(rows)
                        self._check_length(each)
            yield each

    def _adjacent(self) -> Iterator[Row | list[Row]]:
        group: list[Row] = []
        for row in self._rows():
            if group and not _continues(group[0], row):
                yield group
                group = []
            if row.values.get(TURN_COLUMN) is None:
                yield row
            else:
                group.append(row)
                self._check_length(group)
        if group:
            yield group

    def _check_length(self, rows: list[Row]) -> None:
        if len(rows) > 100 and len(rows) > (limit := 100 * config.max_turns()):
            message = f"This case goes on for more than {limit:,} turns."
            raise InvalidInput(self._source.problem(message, rows[0].line))

    def _set_later_rows_aside(self) -> sqlite3.Connection:
        disk = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, disk.close)
        disk.executescript(
            "PRAGMA journal_mode=OFF;"
            "CREATE TABLE later (name TEXT, place INT, rows BLOB, PRIMARY KEY (name, place))"
        )
        with closing(NameLedger()) as seen:
            for place, each in enumerate(self._adjacent()):
                name = name_of(each[0]) if isinstance(each, list) else ""
                if name and not seen.claim(name, place):
                    rows = pickle.dumps(each)
                    disk.execute("INSERT INTO later VALUES (?, ?, ?)", (name, place, rows))
                    self._are_apart = True
        return disk


def _continues(first: Row, row: Row) -> bool:
    """People often write a conversation's name on its first row only."""
    if row.values.get(TURN_COLUMN) is None:
        return False
    if name := name_of(row):
        return name == name_of(first)
    return (turn_index(row) or 0) > (turn_index(first) or 0)
