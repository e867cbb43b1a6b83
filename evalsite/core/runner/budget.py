"""Starts a trial only if the budget is not taken by what is spent and what is under way."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

NO_USAGE = "A reply did not report its usage, so the budget can't be kept."
# A trial under way is taken to cost this many times the dearest so far. That only narrows the
# lanes as the end of the budget nears; it never stops a run sooner.
CAUTION = 2
# Trials that showed no cost, such as failed ones, must not keep a run to one lane for good.
BLANKS_A_LANE = 5
ROUNDING = 1e-9


def is_spent(spent: float, budget: float) -> bool:
    return spent >= budget * (1 - ROUNDING)


class Cost(NamedTuple):
    """What a trial took. It `is_typical` if it made the calls that others like it will make."""

    paid: float = 0.0
    saved: float = 0.0  # by the cache
    is_typical: bool = False


@dataclass
class _Seen:
    dearest_turn: float = 0.0
    most_turns: int = 0
    blanks: int = 0
    measuring: int = 0


class Reservation(NamedTuple):
    seen: _Seen
    turns: int
    amount: float
    is_measuring: bool


class Budget:
    """One process holds a run's whole budget.

    A trial of a new kind, or with more turns than any before, runs alone among its kind until its
    cost is known.
    """

    def __init__(self, limit: float, spent: float = 0.0) -> None:
        self.limit = limit
        self.spent = spent
        self._reserved = 0.0
        self._metered = 0.0
        self._under_way = 0
        self._seen: dict[Hashable, _Seen] = defaultdict(_Seen)
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()
        self._is_closed = False

    @property
    def is_spent(self) -> bool:
        return is_spent(self.spent, self.limit)

    @property
    def message(self) -> str:
        return f"The budget of ${self.limit:g} is spent."

    async def reserve(self, kind: Hashable, turns: int) -> Reservation | None:
        """Waits for room. None if the budget is spent or closed."""
        seen = self._seen[kind]
        async with self._queue:
            while not (self._is_closed or self.is_spent):
                is_measuring = turns > seen.most_turns
                is_crowded = is_measuring and seen.measuring > seen.blanks // BLANKS_A_LANE
                if not is_crowded and not is_spent(self.spent + self._reserved, self.limit):
                    amount = CAUTION * seen.dearest_turn * turns
                    self._reserved += amount
                    self._under_way += 1
                    if is_measuring:
                        seen.measuring += 1
                    return Reservation(seen, turns, amount, is_measuring)
                self._changed.clear()
                await self._changed.wait()
        return None

    def settle(self, reservation: Reservation, cost: Cost) -> None:
        seen, turns = reservation.seen, reservation.turns
        self.spent += cost.paid
        self._under_way -= 1
        self._reserved = self._reserved - reservation.amount if self._under_way else 0.0
        seen.dearest_turn = max(seen.dearest_turn, (cost.paid + cost.saved) / turns)
        if reservation.is_measuring:
            seen.measuring -= 1
            if cost.is_typical:
                seen.most_turns, seen.blanks = max(seen.most_turns, turns), 0
            else:
                seen.blanks += 1
        self._changed.set()

    @contextmanager
    def metering(self, kind: Hashable, turns: int) -> Iterator[Callable[[float], bool]]:
        """For a trial that may go on and on. Told of each cost, it says whether the trial may.

        One that keeps to what was set aside for it always may, since half a trial is wasted.
        """
        own = 0.0

        def meter(cost: float) -> bool:
            nonlocal own
            own, self._metered = own + cost, self._metered + cost
            is_usual = own <= CAUTION * self._seen[kind].dearest_turn * turns
            return is_usual or not is_spent(self.spent + self._metered, self.limit)

        try:
            yield meter
        finally:
            self._metered -= own

    def close(self) -> None:
        """The run stops, so whoever waits for room waits no longer."""
        self._is_closed = True
        self._changed.set()
