"""A stored suite as a document again."""

import re
from typing import Any

import msgspec

from datasets.models import Dataset
from datasets.reading import is_file_name
from evalsite.targets.models import Target
from suites.models import Suite
from suites.spec import SHORT_FORM_KEYS, SuiteSpec, as_document


def suite_document(suite: Suite, *, standalone: bool = False) -> dict[str, Any]:
    """The suite file's JSON form, without cases: a private dataset is named by its id.

    `standalone` writes shared targets out too, so that another installation can run it.
    """
    targets = [_target(target, standalone) for target in suite.targets]
    parts = {
        "name": suite.name,
        "description": suite.description,
        **({"target": targets[0]} if len(targets) == 1 else {"targets": targets}),
        "judge": suite.judge and _target(suite.judge, standalone),
        "embeddings": suite.embeddings and _target(suite.embeddings, standalone),
        "agents": [] if standalone else [agent.name for agent in suite.agents.all()],
        "dataset": suite.dataset and _dataset_reference(suite.dataset),
        **as_document(suite.spec),
    }
    requests = parts.get("requests", [])
    if len(requests) == 1 and set(requests[0]) <= set(SHORT_FORM_KEYS):
        parts |= parts.pop("requests")[0]
    return {key: parts[key] for key in SuiteSpec.__struct_fields__ if parts.get(key)}


def _target(target: Target, standalone: bool) -> str | dict[str, Any]:
    if not target.private and not standalone:
        return str(target.pk) if "://" in target.name else target.name
    spec = target.spec
    if target.has_credential:  # which never leaves the database
        variable = re.sub(r"[^A-Z0-9]+", "_", f"{target.name}_API_KEY".upper()).lstrip(
            "0123456789_"
        )
        spec = msgspec.structs.replace(spec, api_key_env=variable[-200:])
    return as_document(spec)


def _dataset_reference(dataset: Dataset) -> str:
    return str(dataset.pk) if dataset.private or is_file_name(dataset.name) else dataset.name
