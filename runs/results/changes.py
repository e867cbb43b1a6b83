"""What differs between the suite as two runs froze it."""

from collections.abc import Iterator
from typing import Any

from evalsite.core.summary import SuiteEdit

Frozen = dict[str, Any]  # a snapshot, or a part of one, as stored

USER = "simulated user"
SCORING = ("metric", "judge", "score settings")


def changes_between(base: Frozen, candidate: Frozen, targets: tuple[int, int]) -> list[SuiteEdit]:
    old, new = dict(_parts(base, targets[0])), dict(_parts(candidate, targets[1]))
    return [
        SuiteEdit(*key, old.get(key), new.get(key))
        for key in new | old
        if old.get(key) != new.get(key)
    ]


def kinds_of(changes: list[SuiteEdit]) -> list[str]:
    return list(dict.fromkeys(change.kind for change in changes))


def _parts(snapshot: Frozen, target: int) -> Iterator[tuple[tuple[str, str], Any]]:
    variant = snapshot["targets"][target].get("variant")
    for number, request in enumerate(
        snapshot.get("variants", {}).get(variant, snapshot["requests"]), start=1
    ):
        for key, value in request.items():
            kind = "metric" if key == "columns" else "prompt"  # metrics read the columns
            yield (kind, f"Request {number}: {key}"), value
    spec = snapshot["targets"][target]["spec"]
    for key, value in _without(spec, "name", "price", "limits", "description", "signature").items():
        yield ("model" if key in ("model", "params") else "target", f"Target: {key}"), value
    yield ("target", "Target: its function's code"), spec.get("signature", {}).get("digest")
    yield from _agent_parts(snapshot, variant or "")
    for metric in snapshot.get("metrics", []):
        if "signature" in metric:  # Its outputs are results, and its version has all the rest.
            metric = _without(metric, "signature", "python", "outputs") | {
                "code": metric["version"]
            }
        yield ("metric", f"Metric: {metric['name']}"), _without(metric, *_NOT_SHOWN)
        yield ("score settings", f"{metric['name']}: threshold"), metric.get("threshold")
        for role in ("judge", "embeddings"):
            if metric.get(role):
                judge = _without(metric[role]["spec"], "name", "price", "limits", "description")
                yield ("judge", f"{role.capitalize()} of {metric['name']}"), judge
    for key, value in snapshot.get("score", {}).items():
        yield ("score settings", f"Score: {key}"), value
    version = f"version {snapshot['dataset_version']} of {snapshot['dataset_id'][:8]}"
    yield ("cases", "Dataset"), version
    yield ("cases", "Run condition"), snapshot.get("filter")
    yield ("scoring rules", "Edition of evalsite's rules"), snapshot.get("edition", 1)
    yield ("repeats", "Repeats"), snapshot.get("run", {}).get("repeats", 1)


def _agent_parts(snapshot: Frozen, variant: str) -> Iterator[tuple[tuple[str, str], Any]]:
    def helper(part: Frozen) -> Frozen:
        spec = snapshot["helpers"][part["target"]]["spec"]
        return _without(spec, "name", "price", "limits", "description")

    for tool in snapshot.get("tools", {}).get(variant, ()):
        shown, name = _without(tool, "signature"), tool.get("name")
        if "target" in tool:
            shown["target"], name = helper(tool), snapshot["helpers"][tool["target"]]["name"]
        if "signature" in tool:
            shown["code"] = tool["signature"].get("digest")
        yield ("tools", f"Tool: {name}"), shown
        yield ("tools", "Steps in a turn"), snapshot["max_steps"]
    if user := snapshot.get("user"):
        parts = user | {"target": helper(user), "instructions": snapshot["user_prompt"]}
        yield from (((USER, f"Simulated user: {key}"), value) for key, value in parts.items())


_NOT_SHOWN = (
    "name",
    "judge",
    "embeddings",
    "threshold",
    "version",
    "judged",
    "judge_calls",
    "against",
)


def _without(mapping: Frozen, *keys: str) -> Frozen:
    return {key: value for key, value in mapping.items() if key not in keys}
