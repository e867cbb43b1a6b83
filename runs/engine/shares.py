"""Limits that hold across processes and runs: calls at once, and calls a minute."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.db import transaction

from runs.engine.database import clock, lock
from runs.models import Pace, Share

# When a limit does not divide evenly, who gets the rest changes this often.
TURN_S = 5

Holder = TypeVar("Holder", UUID, str)


class Ask(NamedTuple):
    key: str
    limit: int
    wanted: int
    in_use: int  # the most calls that the asker may have open until it hears the answer


def fair_parts(limit: int, wants: Mapping[Holder, int], turn: int) -> dict[Holder, int]:
    """Divide a limit evenly, passing on what modest holders leave."""
    parts = {}
    hungry = sorted(wants, key=wants.__getitem__, reverse=True)
    while hungry and wants[hungry[-1]] <= limit // len(hungry):
        modest = hungry.pop()
        parts[modest] = wants[modest]
        limit -= wants[modest]
    for place, holder in enumerate(sorted(hungry)):
        each, rest = divmod(limit, len(hungry))
        parts[holder] = each + ((place + turn) % len(hungry) < rest)
    return parts


def negotiate(lease_id: UUID, ask: Ask, now: float) -> tuple[int, bool]:
    """How many calls this lease may have open, and whether that is final for now.

    Lanes change hands only once their holder reports them idle, so the limit is never passed.
    Call it inside a transaction.
    """
    lock(ask.key)
    rows = Share.objects.filter(key=ask.key).values_list("lease_id", "wanted", "held")
    others = {holder: (wanted, held) for holder, wanted, held in rows}
    before = others.pop(lease_id, None)
    wants = {holder: wanted for holder, (wanted, _) in others.items()} | {lease_id: ask.wanted}
    fair = fair_parts(ask.limit, wants, int(now / TURN_S))[lease_id]
    granted = max(0, min(fair, ask.limit - sum(held for _, held in others.values())))
    held = max(granted, ask.in_use)
    if before is None:
        Share.objects.create(lease_id=lease_id, key=ask.key, wanted=ask.wanted, held=held)
    elif before != (ask.wanted, held):
        Share.objects.filter(lease_id=lease_id, key=ask.key).update(wanted=ask.wanted, held=held)
    return granted, not others or granted == fair == held


@transaction.atomic
def reserve_calls(key: str, count: int, interval: float) -> float:
    """Book `count` calls, `interval` apart. Returns the seconds until the first."""
    lock(key)
    now = clock()
    pace, _ = Pace.objects.get_or_create(key=key)
    first = max(now, pace.next_call)
    pace.next_call = first + count * interval
    pace.save()
    return first - now
