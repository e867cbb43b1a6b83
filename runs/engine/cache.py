"""Reuses a target's earlier replies, for runs that ask for it."""

import hashlib
import re

import msgspec

from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.calls import Call, Reply
from evalsite.core.targets.client import TargetClient
from evalsite.jsontext import to_json
from runs.engine.database import Database
from runs.engine.store import Writer
from runs.models import CachedReply, Run

# What a target is called or costs has no bearing on what it answers.
NOT_IN_THE_KEY = ("name", "description", "price", "limits")
# An expression can reach a column in many ways, so its text is searched: for the column's name,
# or for a way to read all columns at once. A needless call is safe, and a stale time is not.
_TIMING = re.compile(r'latency_ms|first_token_ms|response(?:\s*\.\s*`?|":")cost\b')
_ALL_COLUMNS = re.compile(r"\bresponse\b(?!\s*\.\s*[\w`])|\*\*|(?:^|[(,])\s*(?:\*|\$\$?(?![\w.$]))")


def reads_timing(snapshot: Snapshot) -> bool:
    """Whether a metric or its condition reads what a call took, in time or money."""
    return any(
        _TIMING.search(to_json([metric.inputs, metric.config, metric.condition]))
        or any(
            _ALL_COLUMNS.search(text or "")
            for text in (
                metric.condition,
                *(each.source.expression for each in metric.inputs.values()),
            )
        )
        for metric in snapshot.metrics
    )


# A reply is kept as it was read. Raise this when the same body is read differently.
READING = 3


class CachingClient:
    """Stands in for a target's client during one trial.

    A key covers the trial's earlier calls and its repeat, so that asking twice stays two calls.
    A reused reply has no cost and no timing, since no call was made.
    """

    def __init__(
        self,
        client: TargetClient,
        run: Run,
        repeat: int,
        database: Database,
        writer: Writer,
        *,
        reuses: bool,
    ) -> None:
        self.endpoint = client.endpoint
        self.saved = 0.0
        self._client = client
        self._reuses = reuses
        self._project_id = run.project_id
        self._database = database
        self._writer = writer
        spec = msgspec.to_builtins(client.endpoint.spec)
        target = {key: value for key, value in spec.items() if key not in NOT_IN_THE_KEY}
        self._history = hashlib.sha256(to_json([READING, run.project_id, target, repeat]).encode())

    async def send(self, call: Call) -> Reply:
        self._history.update(to_json(call).encode())
        key = self._history.hexdigest()
        if self._reuses and (kept := await self._database.call(_find, key)):
            reply = msgspec.convert(kept.reply, Reply)
            sent = reply.sent or self._client.record_of(call)
            self.saved += reply.cost or 0
            return msgspec.structs.replace(
                reply, attempts=0, cost=0.0, latency_ms=None, first_token_ms=None, sent=sent
            )
        reply = await self._client.send(call)
        # The call tells the request again, and an image in it would be stored once more.
        stored = msgspec.structs.replace(reply, sent={})
        self._writer.add_reply(CachedReply(project_id=self._project_id, key=key, reply=stored))
        return reply


def _find(key: str) -> CachedReply | None:
    return CachedReply.objects.filter(key=key).first()
