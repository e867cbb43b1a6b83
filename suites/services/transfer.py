"""A suite as a file to download, and from a file that was uploaded."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import IO, Any

import msgspec

from datasets.reading import check_file
from evalsite.accounts.models import Project
from evalsite.core.documents.source import (
    MAX_FILE_BYTES,
    include_addresses,
    include_prompts,
    parse_source,
    reader_of,
)
from evalsite.core.documents.spelling import respelled
from evalsite.core.documents.yaml_text import write_yaml
from evalsite.core.functions.documents import among, as_uploaded, describe_functions
from evalsite.core.functions.signature import Signature
from evalsite.errors import InvalidInput, Problem
from suites.models import Suite
from suites.services.exporting import cases_that_fit, suite_document
from suites.services.saving import follow_source, save_source


def file_stem(suite: Suite) -> str:
    return re.sub(r"[^\w.-]+", "-", suite.name).strip("-.")[:100] or "suite"


def cases_file_name(suite: Suite) -> str:
    return f"{file_stem(suite)}-cases.zip"


def whole_document(suite: Suite, *, standalone: bool = False) -> dict[str, Any]:
    """The document with its private cases, or with the name of a file if they are too many."""
    document, dataset = suite_document(suite, standalone=standalone), suite.dataset
    if dataset is None or not (dataset.private or standalone):
        return document
    if (cases := cases_that_fit(dataset)) is None:
        return document | {"dataset": cases_file_name(suite)}
    del document["dataset"]
    return document | {"fields": msgspec.to_builtins(dataset.fields), "cases": cases}


def suite_file(suite: Suite, *, standalone: bool = False, as_json: bool = False) -> str:
    document = whole_document(suite, standalone=standalone)
    if as_json:
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    notes = []
    if document.get("dataset") == cases_file_name(suite):
        notes += [
            "The cases are too many to list. Export them as a ZIP, and save it beside this file as",
            cases_file_name(suite),
        ]
    if standalone and any(metric.provider for metric in suite.spec.metrics):
        notes.append("Register its metrics' providers first, with `evalsite metric-provider add`.")
    return "".join(f"# {note}\n" for note in notes) + write_yaml(respelled(document))


def upload_suite(
    project: Project,
    file: IO[bytes],
    *,
    cases: Any = None,
    overwrite: bool = False,
    follow: bool = False,
    as_copy: bool = False,
    prompts: Mapping[str, str] | None = None,
    functions: Mapping[str, Signature] | None = None,
    actor: str,
) -> tuple[Suite, list[str]]:
    """`cases` is an uploaded dataset file, which stands for the one that the suite names.
    `prompts` has the text of each prompt file that it names. `functions` are those of a
    pipeline, which runs them itself."""
    source = parse_source(file.read(MAX_FILE_BYTES + 1), PurePath(file.name).name)
    include_prompts(source, reader_of(prompts or {}))
    include_addresses(source, prompts or {})
    describe_functions(source, among(as_uploaded(functions or {})))
    document = source.document if isinstance(source.document, dict) else {}
    store = partial(follow_source, as_copy=as_copy) if follow or as_copy else save_source
    save = partial(store, project, source, actor=actor, overwrite=overwrite)
    if cases is None:
        return save()
    if "dataset" not in document:
        raise InvalidInput(Problem("The suite names no `dataset` for this file to be.", ("cases",)))
    check_file(cases.name, cases.size)
    with TemporaryDirectory() as folder:
        path = Path(folder, PurePath(cases.name).name[-100:])
        with path.open("wb") as copy:
            copyfileobj(cases, copy)
        try:
            return save(dataset_file=path)
        except InvalidInput as error:
            named = (replace(p, file=p.file and PurePath(p.file).name) for p in error.problems)
            raise InvalidInput(*named) from None
