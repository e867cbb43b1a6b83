"""One open upload on the server: its suite, its cases, and the way back for its trials."""

import copy
import mimetypes
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Self

import msgspec

from datasets.reading import is_file_name
from evalsite import __version__
from evalsite.client import ApiError, Client
from evalsite.core.cases.values import CaseValue
from evalsite.core.documents.source import (
    SuiteFile,
    include_addresses,
    include_prompts,
    read_source,
    reader_beside,
)
from evalsite.core.documents.yaml_text import write_yaml
from evalsite.core.functions.documents import (
    as_uploaded,
    describe_functions,
    found_in,
    function_key,
)
from evalsite.core.functions.signature import Signature
from evalsite.core.snapshot import Snapshot
from evalsite.core.templating.values import Spelled
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.errors import InvalidInput
from evalsite.jsontext import to_json

Trial = dict[str, Any]

# A body that is nested too deep, or too large for the server or for a proxy before it.
UNFIT = (400, 413)
FILES_KEPT = 8


class Sample(msgspec.Struct):
    cost: float | None
    all_judged: bool
    metric: str
    error: StepError | None


@dataclass
class SentSuite:
    """A suite's file, and what goes along with it: its prompts, its functions and its cases."""

    file: Path
    fields: dict[str, str | None]
    files: dict[str, Path]
    functions: dict[str, Signature]

    @classmethod
    def of_file(cls, file: Path) -> Self:
        return cls._of(read_source(file), file, file.parent)

    @classmethod
    def of_document(cls, source: SuiteFile, folder: Path, scratch: Path) -> Self:
        """`scratch` is a folder to write its file in."""
        document = copy.deepcopy(source.document)
        for (*parents, key), text in source.spellings.items():
            holder = reduce(getitem, parents, document)
            holder[key] = Spelled(holder[key], text)
        file = scratch / ("evaluate.yaml" if source.spellings else "evaluate.json")
        file.write_text((write_yaml if source.spellings else to_json)(document), "utf-8")
        return cls._of(source, file, folder)

    @classmethod
    def _of(cls, source: SuiteFile, file: Path, folder: Path) -> Self:
        prompts = include_prompts(source, reader_beside(folder))
        prompts |= include_addresses(source, os.environ)
        functions = describe_functions(source, found_in(folder))
        if source.problems:
            raise source.refusal(source.problems)
        document = source.document
        dataset = str(document.get("dataset")) if isinstance(document, dict) else ""
        sent: dict[str, Any] = {"prompts": prompts, "functions": as_uploaded(functions)}
        fields = {key: to_json(each) if each else None for key, each in sent.items()}
        files = {"cases": folder / dataset} if is_file_name(dataset) else {}
        return cls(file, fields, files, functions)


class Upload:
    def __init__(
        self, client: Client, opened: dict[str, Any], functions: dict[str, Signature]
    ) -> None:
        self._functions = functions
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
            snapshot = msgspec.convert(self._opened["suite"], Snapshot)
        except msgspec.ValidationError as error:
            version = self._opened["version"]
            raise InvalidInput(
                f"evalsite {__version__} can't play this suite ({error}). "
                f"Install the server's version, {version}."
            ) from None
        for spec in (target.spec for target in snapshot.targets if target.spec.python):
            spec.signature = self._own_function("target", spec.python, {})
        for tool in (each for each in snapshot.all_tools if each.python):
            tool.signature = self._own_function("tool", tool.python, {})
        for metric in snapshot.metrics:
            metric.signature = self._own_function("metric", metric.python, metric.config)
        return snapshot

    def _own_function(self, role: str, reference: str, config: dict[str, Any]) -> Signature:
        """Any editor can change the server's suite, so it chooses no code to run here."""
        if (key := function_key(role, reference, config)) not in self._functions:
            raise InvalidInput(
                f"The suite has the Python function {reference}. Run the file that names it."
            )
        return self._functions[key]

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
            self._post("trials", {"trials": [trials[0] | {"steps": steps, "scores": []}]})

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
