"""Saves, finds and deletes monitors."""

import math
import re
from hashlib import blake2b
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from datasets.changes import changing
from datasets.services import create_dataset
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.cases.filters import conditions_of
from evalsite.core.cases.values import Field
from evalsite.core.snapshot import Snapshot
from evalsite.errors import Conflict, InvalidInput, Problem
from evalsite.jsontext import is_one_line, to_json
from evalsite.storage import find_named
from runs.live import webhooks
from runs.live.models import Conversation, Monitor
from runs.results.rules import Rules
from runs.services.creating import check_budget
from runs.uploads.answers.importing import freeze_for_answers
from suites.models import Suite
from suites.services import delete_suite, save_suite_document, suite_document
from suites.services.catalogue import create_suite, save_as
from suites.services.functions import check_functions

# A new monitor begins with so many of the latest conversations.
LOOKS_BACK = 1000
LONGEST_NAME = 150
MOST_SETTLE_S = 86_400
ON_REQUEST = "On request"  # holds the metrics that someone last scored a selection with
SUITE_KEYS = ("metrics", "judge", "embeddings", "weights", "filter")
OWN_KEYS = ("name", "sample", "daily_budget", "settle_seconds")
_FIELD = re.compile(r'"(?:data|field)":"([^"\\]+)"|\bdata\.(\w+)|\$\{\{\s*(\w+)')


class MonitorFile(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    metrics: list[Any]
    judge: Any = None
    embeddings: Any = None
    weights: Any = None
    filter: Any = None
    sample: float = 1.0
    daily_budget: float | None = None
    settle_seconds: int = 300
    webhook: dict[str, str] | None = None


def described(monitor: Monitor) -> dict[str, Any]:
    state = ("id", "status", "scored", "score", "spent_today", "alarm", "problem")
    hook = {"webhook": webhooks.described(monitor)}
    return settings_of(monitor) | hook | {key: getattr(monitor, key) for key in state}


def monitors_of(project: Project) -> Any:
    return Monitor.objects.filter(project=project).exclude(name=ON_REQUEST)


def find_monitor(project: Project, name_or_id: str) -> Monitor:
    return find_named(monitors_of(project), name_or_id)


def locked(monitor: Monitor) -> Monitor:
    monitor.refresh_from_db(from_queryset=Monitor.objects.select_for_update(no_key=True))
    return monitor


def settings_of(monitor: Monitor) -> dict[str, Any]:
    """As they are written."""
    document = suite_document(monitor.suite) | {"weights": monitor.suite.spec.score.weights}
    return {key: getattr(monitor, key) for key in OWN_KEYS} | {
        key: document.get(key) for key in SUITE_KEYS
    }


@transaction.atomic
def save_monitor(
    monitor: Monitor, *, actor: str, local: bool = False, **values: Any
) -> tuple[Monitor, str | None]:
    """Create a `Monitor(project=…)`, or change what is given of a stored one.

    Also gives the webhook's secret, if one was made now.
    """
    is_new = monitor._state.adding
    if not is_new:
        locked(monitor)
    if not monitor.sample:  # What came while it was paused is not scored.
        monitor.cursor = timezone.now()
    for key in (each for each in OWN_KEYS if each in values):
        setattr(monitor, key, values[key])
    monitor.name = monitor.name.strip()
    _check(monitor)
    if is_new:
        monitor.created_by, monitor.cursor = actor, _start(monitor)
        monitor.suite = _new_suite(monitor, actor)
    _save_suite(monitor, {key: values[key] for key in SUITE_KEYS if key in values}, actor)
    snapshot = freeze(monitor)
    if monitor.daily_budget is not None:
        try:
            check_budget(snapshot, monitor.daily_budget, plays=False)
        except InvalidInput as error:
            raise InvalidInput(Problem(error.problems[0].message, ("daily_budget",))) from None
    follow_rules(monitor, snapshot)
    monitor.problem, monitor.look_at = "", timezone.now()
    monitor.save()
    audit.record(actor, "create" if is_new else "update", monitor, changed=sorted(values))
    if "webhook" not in values:
        return monitor, None
    return monitor, webhooks.set_webhook(monitor, values["webhook"], local=local)


def _check(monitor: Monitor) -> None:
    rules = {
        "name": (
            0 < len(monitor.name) <= LONGEST_NAME and is_one_line(monitor.name),
            f"A name is one line of 1 to {LONGEST_NAME} characters.",
        ),
        "sample": (0 <= monitor.sample <= 1, "A sample is from 0 to 1: 0.1 is one in ten."),
        "settle_seconds": (
            0 <= monitor.settle_seconds <= MOST_SETTLE_S,
            f"Give 0 to {MOST_SETTLE_S:,} seconds.",
        ),
        "daily_budget": (
            monitor.daily_budget is None or 0 < monitor.daily_budget < math.inf,
            "A budget is a number of US dollars above 0.",
        ),
    }
    if problems := [Problem(text, (key,)) for key, (holds, text) in rules.items() if not holds]:
        raise InvalidInput(*problems)
    others = Monitor.objects.filter(project=monitor.project_id).exclude(pk=monitor.pk)
    if others.filter(name=monitor.name).exists() or (monitor.name == ON_REQUEST and monitor.sample):
        raise Conflict(f"There is already a monitor named '{monitor.name}'.")


def _start(monitor: Monitor) -> Any:
    sampled = Conversation.objects.filter(project=monitor.project_id, lot__lt=monitor.sample)
    latest = list(
        sampled.order_by("-received_at").values_list("received_at", flat=True)[:LOOKS_BACK]
    )
    return latest[-1] if latest else timezone.now()


def _new_suite(monitor: Monitor, actor: str) -> Suite:
    suite = create_suite(monitor.project, f"{monitor.name} (monitor)", actor=actor)
    suite.dataset = create_dataset(monitor.project, suite.name, private=True, actor=actor)
    suite.save()
    return suite


def _save_suite(monitor: Monitor, parts: dict[str, Any], actor: str) -> None:
    """Its fields are the metadata that its metrics and its filter read."""
    suite = monitor.suite
    assert suite.dataset
    save_as(suite, f"{monitor.name} (monitor)", suite.description)
    if "filter" in parts:
        parts["filter"] = _as_conditions(parts["filter"])
    if "weights" in parts:
        weights = parts.pop("weights")
        parts["score"] = {"weights": weights} if weights else None
    document = suite_document(suite) | parts
    written = to_json([document.get("metrics"), document.get("filter")])
    names = dict.fromkeys("".join(groups) for groups in _FIELD.findall(written))
    with changing(suite.dataset, "Followed the monitor", actor=actor) as change:
        change.set_fields([Field(name, "any") for name in names])
    document = {key: value for key, value in document.items() if value not in (None, "", [], {})}
    monitor.suite = save_suite_document(monitor.project, document, existing=suite, actor=actor)


def _as_conditions(written: Any) -> Any:
    """`{release: B}` is short for a condition on each key."""
    if not isinstance(written, dict) or written.keys() & {"field", "all", "any"}:
        return written
    pairs = written["metadata"] if isinstance(written.get("metadata"), dict) else written
    return [
        {"field": key, "value": value} | ({"op": "in"} if isinstance(value, list) else {})
        for key, value in pairs.items()
    ]


def freeze(monitor: Monitor) -> Snapshot:
    if not monitor.suite.definition.get("metrics"):
        raise InvalidInput(Problem("A monitor needs at least one metric.", ("metrics",)))
    snapshot = freeze_for_answers(Suite.objects.get(pk=monitor.suite_id))
    check_functions(snapshot, local=False, plays=False)
    if any(each.is_pairwise for each in snapshot.metrics):
        message = "A conversation has no other answer to be compared with."
        raise InvalidInput(Problem(message, ("metrics",)))
    if not Rules(snapshot).weights:
        raise InvalidInput(Problem("No metric gives a score from 0 to 1.", ("metrics",)))
    return snapshot


def follow_rules(monitor: Monitor, snapshot: Snapshot) -> None:
    """Scores by other rules can't be held against the old reference. An evaluator or a judge may
    be changed on its own page, so this is asked before each batch too."""
    metrics = [(each.version, each.judge and each.judge.spec.url) for each in snapshot.metrics]
    decisive = [metrics, Rules(snapshot).weights, conditions_of(snapshot.filter)]
    rules = blake2b(to_json(decisive).encode(), digest_size=16).hexdigest()
    if monitor.rules and monitor.rules != rules:
        _start_reference(monitor)
        monitor.edition += 1
    monitor.rules = rules


def _start_reference(monitor: Monitor) -> None:
    monitor.watch_state, monitor.recent = {}, []
    monitor.low_since = monitor.rang_at = None


@transaction.atomic
def start_reference(monitor: Monitor, *, actor: str) -> None:
    """Takes the quality from now on as the usual one."""
    _start_reference(locked(monitor))
    monitor.save()
    audit.record(actor, "new reference", monitor)


@transaction.atomic
def delete_monitor(monitor: Monitor, *, actor: str) -> None:
    """Its scores and its runs go with it. The conversations stay."""
    audit.record(actor, "delete", monitor)
    delete_suite(monitor.suite, actor=actor)


def on_request(project: Project, metrics: Any, judge: Any, *, actor: str) -> Monitor:
    """For scoring chosen conversations with metrics that no monitor has."""
    stored = Monitor.objects.filter(project=project, name=ON_REQUEST).first()
    monitor = stored or Monitor(project=project, name=ON_REQUEST, sample=0)
    return save_monitor(monitor, metrics=metrics, judge=judge, actor=actor)[0]
