"""What a script most often asks of a server."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack
from uuid import UUID

from evalsite.client.connection import ApiError, Connection, WaitTimeout
from evalsite.client.types import (
    AnswerOptions,
    Case,
    Comparison,
    Dataset,
    ExportFormat,
    Failures,
    ImportedRun,
    Monitor,
    Overview,
    Run,
    RunOptions,
    Suite,
    Summary,
)
from evalsite.errors import suggest

ENDED = ("completed", "failed", "cancelled")
FIRST_POLL_S, SLOWEST_POLL_S = 0.1, 2.0

Row = Mapping[str, Any]


class Client(Connection):
    """A suite or a dataset is given by its name or its id, and a run by its id."""

    def suites(self) -> Iterator[Suite]:
        return self.each("suites")

    def suite(self, suite: str) -> Suite:
        return self.request("GET", self._path_of("suite", suite))

    def create_suite(self, document: Row) -> Suite:
        """`document` is the suite file's JSON form."""
        return self.request("POST", "suites", document)

    def dataset(self, dataset: str) -> Dataset:
        return self.request("GET", self._path_of("dataset", dataset))

    def create_dataset(self, name: str, cases: Iterable[Row] = ()) -> Dataset:
        return self.request("POST", "datasets", {"name": name, "cases": list(cases)})

    def add_cases(self, dataset: str, cases: Iterable[Row]) -> list[int]:
        """Adds all or none, and returns their ids."""
        path = f"{self._path_of('dataset', dataset)}/cases/bulk"
        return self.request("POST", path, {"cases": list(cases)})["ids"]

    def cases(self, dataset: str) -> Iterator[Case]:
        return self.each(f"{self._path_of('dataset', dataset)}/cases")

    def start_run(self, suite: str, **options: Unpack[RunOptions]) -> Run:
        """The server's workers play it."""
        return self.request("POST", f"{self._path_of('suite', suite)}/runs", options)

    def import_answers(
        self,
        suite: str,
        answers: str | os.PathLike[str] | Iterable[Row],
        **options: Unpack[AnswerOptions],
    ) -> ImportedRun:
        """Scores a file, or rows such as `{"case": "c1", "answer": "Paris"}`, as a new run."""
        path = f"{self._path_of('suite', suite)}/answers"
        if isinstance(answers, str | os.PathLike):
            return self.send_file(f"{path}/import", Path(answers), dict(options))
        return self.request("POST", path, {"answers": list(answers), **options})

    def runs(self, suite: str | None = None) -> Iterator[Run]:
        """Newest first."""
        return self.each(f"{self._path_of('suite', suite)}/runs" if suite else "runs")

    def run(self, run_id: str) -> Run:
        return self.request("GET", f"runs/{run_id}")

    def cancel(self, run_id: str) -> Run:
        return self.request("POST", f"runs/{run_id}/cancel")

    def summary(self, run_id: str) -> Summary:
        return self.request("GET", f"runs/{run_id}/summary")

    def wait(
        self,
        run_id: str,
        *,
        timeout: float = math.inf,
        on_progress: Callable[[Run], None] = lambda run: None,
    ) -> Summary:
        """The summary, once the run has ended in whichever way."""
        deadline, pause = time.monotonic() + timeout, FIRST_POLL_S
        while (run := self.run(run_id))["status"] not in ENDED:
            on_progress(run)
            if (left := deadline - time.monotonic()) <= 0:
                hint = " Is a worker running?" if run["status"] == "pending" else ""
                message = f"Run {run_id[:8]} is still {run['status']} after {timeout:g} s.{hint}"
                raise WaitTimeout(message)
            time.sleep(min(pause, left))
            pause = min(1.3 * pause, SLOWEST_POLL_S)
        return self.summary(run_id)

    def compare(
        self, run_id: str, base: str = "pinned", *, margin: float | None = None
    ) -> list[Comparison]:
        """One for each pair of targets. `base` is a run's id, `latest` or `pinned`."""
        return self.request("GET", f"runs/{run_id}/compare", base=base, margin=margin)[
            "comparisons"
        ]

    def pin_baseline(self, run_id: str) -> None:
        """Makes the run its suite's baseline."""
        path = f"suites/{self.run(run_id)['suite']}/baseline"
        self.request("PUT", path, {"run": run_id}, repeatable=True)

    def export(self, run_id: str, format: ExportFormat = "jsonl") -> Iterator[bytes]:
        return self.download(f"runs/{run_id}/export", format=format)

    def overview(self) -> Overview:
        """What needs attention in the project, and how each suite stands."""
        return self.request("GET", "overview")

    def side_by_side(self, run_id: str, *, disagree: bool = False) -> Iterator[dict[str, Any]]:
        return self.each(f"runs/{run_id}/side-by-side", disagree=disagree)

    def judge_pairs(self, run_id: str, against: str, prompt: str, **options: Any) -> Run:
        """A new run, in which a judge compares the two runs' answers."""
        body = {"against": against, "prompt": prompt, **options}
        return self.request("POST", f"runs/{run_id}/pairwise", body)

    def failures(
        self, run_id: str, *, target: str | None = None, base: str | None = None
    ) -> Failures:
        return self.request("GET", f"runs/{run_id}/failures", target=target, base=base)

    def explain(self, run_id: str, **options: Any) -> Failures:
        """Has a judge give each failure a cause, and waits for that."""
        found, pause = self.request("POST", f"runs/{run_id}/explanation", options), FIRST_POLL_S
        while found["explained"]["is_active"]:
            time.sleep(pause := min(1.3 * pause, SLOWEST_POLL_S))
            found = self.failures(run_id, target=options.get("target"))
        return found

    def suspects(self, suite: str) -> list[dict[str, Any]]:
        """The cases whose reference may be wrong."""
        return self.request("GET", f"{self._path_of('suite', suite)}/suspects")["cases"]

    def send_conversations(self, conversations: Iterable[Row]) -> list[str]:
        """Stores all or none, and returns their ids."""
        return self.request("POST", "conversations", list(conversations))["ids"]

    def conversations(self, **filters: Any) -> Iterator[dict[str, Any]]:
        return self.each("conversations", **filters)

    def create_monitor(self, document: Row) -> Monitor:
        return self.request("POST", "monitors", document)

    def monitors(self) -> Iterator[Monitor]:
        return self.each("monitors")

    def _path_of(self, noun: str, reference: str) -> str:
        found = self.request("GET", f"{noun}s", name=reference)["results"]
        if len(found := [each for each in found if each["name"] == reference]) > 1:
            message = f"Several projects have a {noun} '{reference}': name the project."
            raise ApiError(400, "invalid", message, [])
        if found:
            return f"{noun}s/{found[0]['id']}"
        with suppress(ValueError):
            return f"{noun}s/{UUID(reference)}"
        known = [each["name"] for each in self.request("GET", f"{noun}s")["results"]]
        message = f"The server has no {noun} '{reference}'.{suggest(reference, known)}"
        raise ApiError(404, "not_found", message, [])
