"""Keeps one engine's lease alive, and its lanes within the limits that it shares with others."""

from collections.abc import Callable
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from evalsite.core.grading import judges_of
from evalsite.core.runner.lanes import Lanes
from evalsite.core.targets.spec import FrozenTarget
from runs.engine.database import Database, clock
from runs.engine.gates import Metronome, TargetPacer
from runs.engine.leases import renew_lease
from runs.engine.shares import Ask, negotiate
from runs.models import Run


class Host(NamedTuple):
    """The worker that an engine runs in, and the lanes that all its runs share."""

    id: UUID
    lanes: int


class News(NamedTuple):
    stop_reason: str
    grants: dict[str, int]
    settled: bool  # false while lanes are changing hands


class Limits:
    def __init__(self, run: Run, lease_id: UUID, host: Host | None, database: Database) -> None:
        self._run = run
        self._lease_id = lease_id
        self._host = host
        self._database = database
        self._pacers: dict[str, TargetPacer] = {}
        self._played = {target.id for target in run.frozen.targets}
        self._judges = {judge.id for judge in judges_of(run.frozen)}

    def pacer_for(self, target: FrozenTarget) -> TargetPacer:
        if target.id not in self._pacers:
            self._pacers[target.id] = _pacer(target, self._database)
        return self._pacers[target.id]

    async def renew(self, playing: Lanes[Any], scoring: Lanes[Any]) -> News | None:
        """Returns None if the lease is lost."""
        lanes = self._run.frozen.run.concurrency
        stages = {f"play:{self._run.id}": playing, f"score:{self._run.id}": scoring}
        asks = [Ask(key, lanes, stage.wanted, stage.in_use) for key, stage in stages.items()]
        takers: dict[str, Callable[[int], None]] = {k: stage.grant for k, stage in stages.items()}
        # Sorted, so that all processes lock the keys in one order.
        for target_id, pacer in sorted(self._pacers.items()):
            if pacer.limit:
                judges = target_id in self._judges  # a lane that plays may score its own trial
                wanted = playing.wanted if target_id in self._played else 0
                # One evaluation may call its judge several times at once.
                wanted += pacer.limit if scoring.wanted or (judges and playing.wanted) else 0
                asks.append(Ask(pacer.key, pacer.limit, wanted, pacer.in_use))
                takers[pacer.key] = pacer.grant
        news = await self._database.call(self._negotiate, asks)
        for key, granted in news.grants.items() if news else ():
            takers[key](granted)
        return news

    @transaction.atomic
    def _negotiate(self, asks: list[Ask]) -> News | None:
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
        return News(stop_reason, grants, settled and all(ok for _, ok in answers.values()))


def pacers_of_a_few_calls(database: Database) -> Callable[[FrozenTarget], TargetPacer]:
    """For work with no lease. It books its calls with all runs, but has lanes of its own."""
    pacers: dict[str, TargetPacer] = {}

    def pacer_for(target: FrozenTarget) -> TargetPacer:
        if target.id not in pacers:
            pacers[target.id] = pacer = _pacer(target, database)
            if pacer.limit:
                pacer.grant(pacer.limit)
        return pacers[target.id]

    return pacer_for


def _pacer(target: FrozenTarget, database: Database) -> TargetPacer:
    key, limits = f"target:{target.id}", target.spec.limits
    rate = limits.requests_per_minute
    return TargetPacer(key, limits.concurrency, Metronome(key, rate, database) if rate else None)
