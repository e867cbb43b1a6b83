"""The judges that the service calls: the one that a request brings, or those of its own."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from evalsite.core.metrics.interface import JudgedMetric
from evalsite.core.metrics.judging.embeddings import DEFAULT_EMBEDDINGS_MODEL, on_same_server
from evalsite.core.metrics.judging.judge import Judge
from evalsite.core.metrics.wire import JudgeAccess, Model
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.core.runner.pacing import TargetPacer
from evalsite.core.targets.client import TargetClient, open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import InvalidInput, Problem, suggest

MAX_REMEMBERED_JUDGES = 1000


class JudgesFile(Struct, forbid_unknown_fields=True):
    judges: list[TargetSpec] = []
    default: str | None = None
    embeddings: list[TargetSpec] = []


class Judges:
    def __init__(self, settings: JudgesFile | None = None) -> None:
        settings = settings or JudgesFile()
        self.own = {spec.display_name: _with_credential(spec) for spec in settings.judges}
        self.default = settings.default or next(iter(self.own), None)
        self._embeddings = {
            spec.display_name: _with_credential(spec) for spec in settings.embeddings
        }
        self._pacers: dict[tuple[object, ...], TargetPacer] = {}
        if self.default is not None and self.default not in self.own:
            hint = suggest(self.default, self.own)
            raise InvalidInput(f"The default judge '{self.default}' is not among the judges.{hint}")

    @classmethod
    def from_file(cls, path: Path) -> "Judges":
        try:
            return cls(msgspec.yaml.decode(path.read_bytes(), type=JudgesFile | None))
        except msgspec.DecodeError as error:
            raise InvalidInput(Problem(" ".join(str(error).split()), file=str(path))) from error

    def access_for(self, metric: JudgedMetric) -> JudgeAccess:
        """For a request that brings no judge."""
        name = metric.model or self.default
        if name is None or name not in self.own:
            known = ", ".join(self.own) or "none: start it with --judges, or send `judge`"
            message = f"The service has no such judge. It has {known}."
            raise InvalidInput(Problem(message, ("config", "model")))
        judge, embeddings = self.own[name], None
        if hasattr(metric, "embeddings_model"):
            wanted = metric.embeddings_model or next(
                iter(self._embeddings), DEFAULT_EMBEDDINGS_MODEL
            )
            beside_judge = Model(
                on_same_server(judge.target, wanted), judge.credential, judge.secrets
            )
            embeddings = self._embeddings.get(wanted, beside_judge)
        return JudgeAccess(judge.target, judge.credential, judge.secrets, embeddings=embeddings)

    @asynccontextmanager
    async def open(self, access: JudgeAccess) -> AsyncIterator[Judge]:
        async with AsyncExitStack() as stack:
            client = await self._client(stack, access, access)
            model = access.embeddings
            judge = Judge(client, await self._client(stack, model, access) if model else None)
            stack.callback(judge.dismiss)
            yield judge

    async def _client(
        self, stack: AsyncExitStack, model: Model, access: JudgeAccess
    ) -> TargetClient:
        opening = open_client(
            _endpoint(model, is_own=self._is_own(model)),
            timeout=access.timeout,
            retries=access.retries,
            connections=1,
            pacer=self._pacer(model.target),
        )
        return await stack.enter_async_context(opening)

    def _is_own(self, model: Model) -> bool:
        """Only the operator's file can lend this machine's identity, never a request."""
        own = (*self.own.values(), *self._embeddings.values())
        return any(model.target.auth is each.target.auth for each in own)

    def _pacer(self, spec: TargetSpec) -> TargetPacer:
        """One for each judge, whichever requests call it."""
        key = (spec.url, spec.display_name, *msgspec.structs.astuple(spec.limits))
        self._pacers[key] = self._pacers.pop(key, TargetPacer(spec.limits))
        if len(self._pacers) > MAX_REMEMBERED_JUDGES:
            del self._pacers[next(iter(self._pacers))]
        return self._pacers[key]


def _endpoint(model: Model, *, is_own: bool) -> Endpoint:
    if model.target.protocol not in CHAT_PROTOCOLS:
        message = f"A judge's protocol is one of {', '.join(CHAT_PROTOCOLS)}."
        raise InvalidInput(Problem(message, ("judge", "target", "protocol")))
    public_only = model.public_only
    guards = {"public_only": public_only, "token_public_only": public_only}
    return Endpoint.from_spec(
        model.target, model.credential, model.secrets, may_use_machine=is_own, **guards
    )


def _with_credential(spec: TargetSpec) -> Model:
    if not all(os.environ.get(variable) for variable in spec.variables):
        raise InvalidInput(f"Judge '{spec.display_name}': the variable of its key is not set.")
    secrets = {name: os.environ[variable].strip() for name, variable in spec.secrets_env.items()}
    model = Model(spec, os.environ[spec.key_variable] if spec.key_variable else None, secrets)
    _endpoint(model, is_own=True)
    return model
