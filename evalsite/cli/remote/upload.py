"""One open upload on the server: its suite, its cases, and the way back for its trials."""

import mimetypes
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from evalsite import __version__
from evalsite.client import ApiError, Client
from evalsite.core.cases.values import CaseValue
from evalsite.core.snapshot import Snapshot
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.errors import InvalidInput

Trial = dict[str, Any]

# A body that is nested too deep, or too large for the server or for a proxy before it.
UNFIT = (400, 413)
FILES_KEPT = 8


class Sample(msgspec.Struct):
    cost: float | None
    all_judged: bool
    metric: str
    error: StepError | None


class Upload:
    def __init__(self, client: Client, opened: dict[str, Any]) -> None:
        self._client = client
        self._opened = opened
        self.id: str = self._opened["id"]
        self.url: str = self._opened["url"]
        self.trials_total: int = self._opened["trials_total"]
        self.is_judged: bool = self._opened.get("judged", False)
        self.is_open = True
        self.read_file = lru_cache(FILES_KEPT)(self._fetch_file)

    def snapshot(self) -> Snapshot:
        try:
            return msgspec.convert(self._opened["suite"], Snapshot)
        except msgspec.ValidationError as error:
            version = self._opened["version"]
            raise InvalidInput(
                f"evalsite {__version__} can't play this suite ({error}). "
                f"Install the server's version, {version}."
            ) from None

    def cases(self) -> Iterator[tuple[int, CaseValue]]:
        for case in self._client.each(f"uploads/{self.id}/cases"):
            value = CaseValue(0, case["name"], case["data"], case["turns"], case.get("spellings"))
            yield case["position"], value

    def _fetch_file(self, dataset_id: str, reference: str) -> tuple[str, str, bytes]:
        chunks = self._client.download(f"datasets/{dataset_id}/files", reference=reference)
        name = reference.rpartition("/")[2]
        return name, mimetypes.guess_type(name)[0] or "application/octet-stream", b"".join(chunks)

    def send(self, trials: list[Trial]) -> None:
        """One reply that the server won't take becomes an error, and costs no other its place."""
        try:
            self._post("trials", {"trials": trials})
        except ApiError as error:
            if error.status not in UNFIT or not trials:
                raise
            if middle := len(trials) // 2:
                self.send(trials[:middle])
                self.send(trials[middle:])
                return
            failure = StepError("upload", f"The server refused this trial's replies: {error}")
            cost = sum(step.cost or 0 for step in trials[0]["steps"])
            steps = [PlayedStep(error=failure, cost=cost)]
            self._post("trials", {"trials": [trials[0] | {"steps": steps}]})

    def sample(self, trial: Trial) -> Sample:
        """Has the server score this trial now."""
        self.send([trial])
        place = {key: trial[key] for key in ("position", "target", "repeat")}
        path = f"uploads/{self.id}/sample"
        return msgspec.convert(self._client.request("POST", path, place, repeatable=True), Sample)

    def finish(self, reason: str = "", message: str = "") -> None:
        self.is_open = False
        self._post(
            "finish", {"stop_reason": reason, "stop_message": message[:2000]} if reason else {}
        )

    def discard(self) -> None:
        self.is_open = False
        self._client.request("DELETE", f"uploads/{self.id}")

    def _post(self, action: str, body: dict[str, Any]) -> None:
        self._client.request("POST", f"uploads/{self.id}/{action}", body, repeatable=True)
