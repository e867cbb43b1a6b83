"""The suites that name a target, an evaluator, a provider or a field. See `evalsite.dependents`."""

import copy
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from django.db.models import Model

from datasets.models import Dataset
from evalsite.accounts import audit
from evalsite.core.cases.values import Field
from evalsite.core.metrics.spec import MetricSpec
from evalsite.core.spec import MODEL_SETTINGS, Definition
from evalsite.dependents import Effect, still_used
from evalsite.errors import InvalidInput
from evalsite.targets.models import Target
from metrics.lookup import resolve_metric
from metrics.models import Evaluator, Provider
from suites.models import Suite
from suites.renaming import Renames, changed_parts, renamed, with_renames
from suites.services.catalogue import lock
from suites.services.freezing import check_suite
from suites.services.saving import state_of

# Stands for a new name, to find what reads the old one.
_OTHER = "another_name"


def users_of(row: Model) -> list[str]:
    assert isinstance(row, Target | Evaluator | Provider)
    suites = Suite.objects.filter(project=row.project_id)
    if isinstance(row, Target) and row.private:  # which only its id can name
        suites = suites.filter(definition__regex=str(row.pk))
    judged = (suite for suite in suites if row.pk in (suite.judge_id, suite.embeddings_id))
    defaults = [] if getattr(row, "private", False) else [f"suite '{suite}'" for suite in judged]
    if isinstance(row, Target):
        defaults += [
            f"{'the simulated user' if place == ('user',) else 'the tools'} of suite '{suite}'"
            for suite in suites
            for place, part in suite.spec.helpers.items()
            if suite.helper(part.target) == row
        ]
    return defaults + [
        f"the metric '{metric.name}' of suite '{suite}'"
        for suite in suites
        for metric in suite.spec.metrics
        if _names(suite, metric, row)
    ]


def _names(suite: Suite, metric: MetricSpec, row: Target | Evaluator | Provider) -> bool:
    if isinstance(row, Provider):
        return metric.provider == row.name
    if isinstance(row, Evaluator):
        with suppress(InvalidInput):
            return bool(metric.evaluator) and resolve_metric(row.project, metric).evaluator == row
        return False
    written = [metric.config.get(key) for key in MODEL_SETTINGS if metric.provider is None]
    if str(row.pk) in written:
        return True
    return row.name in written and not row.private and not _is_hidden(suite, row, row.name)


def _is_hidden(suite: Suite, target: Target, name: str) -> bool:
    """Whether this name means another target here: the suite's own judge comes first."""
    defaults = (each for each in (suite.judge, suite.embeddings) if each and each != target)
    return any(name in (each.name, each.model) for each in defaults)


def follow_rename(row: Model, old_name: str, *, actor: str) -> None:
    assert isinstance(row, Target | Provider)
    for suite in Suite.objects.filter(project=row.project_id):
        if isinstance(row, Provider):
            renames = Renames(providers={old_name: row.name})
        elif _is_hidden(suite, row, old_name):
            continue
        else:
            new_name = str(row.pk) if _is_hidden(suite, row, row.name) else row.name
            renames = Renames(targets={old_name: new_name})
        if renamed(suite.spec, renames, ()) != suite.spec:
            lock(suite)
            _store(suite, renamed(suite.spec, renames, ()), actor)


def follow_schema(
    dataset: Dataset, fields: list[Field], renames: Mapping[str, str], *, preview: bool, actor: str
) -> list[Effect]:
    effects = []
    for suite in dataset.suites.order_by("name"):
        if not preview:
            lock(suite)
        names, new_names = [each.name for each in suite.fields], [each.name for each in fields]
        changes = Renames(fields={old: new for old, new in renames.items() if old != new})
        spec = with_renames(suite, suite.spec, changes, fields=new_names)
        problems = []
        for name in (each for each in names if each not in new_names and each not in renames):
            if parts := _readers(suite, Renames(fields={name: _OTHER})):
                problems.append(f"The removed field '{name}' is used by {', '.join(parts)}.")
        problems = problems or _new_problems(suite, spec, fields)
        updated = _readers(suite, changes) if changes.fields else []
        if problems or updated:
            effects.append(Effect(suite.name, updated, problems))
        if spec != suite.spec and not preview:
            _store(suite, spec, actor)
    return effects


def refuse_if_request_is_used(suite: Suite, index: int) -> None:
    """Without it, a condition on its index would quietly mean the next request."""
    request = suite.spec.requests[index]
    renames = Renames(
        columns=dict.fromkeys(request.columns, _OTHER),
        requests={request.name: _OTHER} if request.name else {},
        indexes={index: len(suite.spec.requests)},
    )
    if users := set(_readers(suite, renames)) - {f"request {index + 1}"}:
        raise still_used("This request", users)


def _readers(suite: Suite, renames: Renames) -> list[str]:
    """The parts that name these things, or whose inputs are bound to them by default."""
    names = [renames.fields.get(each.name, each.name) for each in suite.fields]
    return changed_parts(suite.spec, with_renames(suite, suite.spec, renames, fields=names))


def _new_problems(suite: Suite, spec: Definition, fields: list[Field]) -> list[str]:
    draft = copy.copy(suite)
    draft.spec, draft.dataset = spec, copy.copy(suite.dataset)
    assert draft.dataset
    draft.dataset.schema = msgspec.to_builtins(fields)
    known = {(problem.path, problem.code) for problem in check_suite(suite)}
    return [each.message for each in check_suite(draft) if (each.path, each.code) not in known]


def _store(suite: Suite, spec: Definition, actor: str) -> None:
    """This is nobody's edit, so a suite that followed its file still does."""
    follows_file = suite.file_state == state_of(suite)
    suite.spec = spec
    if follows_file:
        suite.file_state = state_of(suite)
    suite.save(update_fields=["definition", "file_state", "updated_at"])
    audit.record(actor, "update", suite, changed=["references"])
