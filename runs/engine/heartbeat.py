"""Keeps one engine's lease alive, and its lanes within the limits that it shares with others."""

from collections.abc import Callable
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from evalsite.core.grading import judges_of
from evalsite.core.runner.lanes import Lanes
from evalsite.core.runner.pacing import Pacers
from runs.engine.database import Database, clock
from runs.engine.leases import renew_lease
from runs.engine.shares import Ask, negotiate, reserve_calls
from runs.models import Run


class Host(NamedTuple):
    """The worker that an engine runs in, and the lanes that all its runs share."""

    id: UUID
    lanes: int


class LeaseUpdate(NamedTuple):
    stop_reason: str
    grants: dict[str, int]
    settled: bool  # false while lanes are changing hands


class Heartbeat:
    def __init__(self, run: Run, lease_id: UUID, host: Host | None, database: Database) -> None:
        self._run = run
        self._lease_id = lease_id
        self._host = host
        self._database = database
        self.pacers = shared_pacers(database, waits_for_grants=True)
        self._played = {target.id for target in run.frozen.targets}
        self._judges = {judge.id for judge in judges_of(run.frozen)}

    async def renew(self, playing: Lanes[Any], scoring: Lanes[Any]) -> LeaseUpdate | None:
        """Returns None if the lease is lost."""
        lanes = self._run.frozen.run.concurrency
        stages = {f"play:{self._run.id}": playing, f"score:{self._run.id}": scoring}
        asks = [Ask(key, lanes, stage.wanted, stage.in_use) for key, stage in stages.items()]
        takers: dict[str, Callable[[int], None]] = {k: stage.grant for k, stage in stages.items()}
        # Sorted, so that all processes lock the keys in one order.
        for target_id, pacer in sorted(self.pacers.by_target.items()):
            if pacer.limit:
                judges = target_id in self._judges  # a lane that plays may score its own trial
                wanted = playing.wanted if target_id in self._played else 0
                # One evaluation may call its judge several times at once.
                wanted += pacer.limit if scoring.wanted or (judges and playing.wanted) else 0
                asks.append(Ask(pacer.key, pacer.limit, wanted, pacer.in_use))
                takers[pacer.key] = pacer.grant
        update = await self._database.call(self._negotiate, asks)
        for key, granted in update.grants.items() if update else ():
            takers[key](granted)
        return update

    @transaction.atomic
    def _negotiate(self, asks: list[Ask]) -> LeaseUpdate | None:
        if not renew_lease(self._lease_id):
            return None
        now, settled = clock(), True
        if self._host:
            play, *rest = asks
            own = play._replace(key=f"worker:{self._host.id}", limit=self._host.lanes)
            available, settled = negotiate(self._lease_id, own, now)
            asks = [play._replace(wanted=available), *rest]
        answers = {ask.key: negotiate(self._lease_id, ask, now) for ask in asks}
        stop_reason = Run.objects.values_list("stop_reason", flat=True).get(id=self._run.id)
        grants = {key: granted for key, (granted, _) in answers.items()}
        return LeaseUpdate(stop_reason, grants, settled and all(ok for _, ok in answers.values()))


def shared_pacers(database: Database, *, waits_for_grants: bool = False) -> Pacers:
    """They book their calls with all runs. Work with no lease has lanes of its own."""

    async def book(key: str, count: int, interval: float) -> float:
        return await database.call(reserve_calls, key, count, interval)

    return Pacers(book, waits_for_grants=waits_for_grants)
