"""Saves, finds and deletes evaluators. Runs keep their own copy, so history never changes."""

from collections.abc import Iterator
from typing import Any

from django.db import transaction

from evalsite import dependents
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.metrics.declarations import configure
from evalsite.core.metrics.judging.llm_judge import LlmJudge
from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.errors import InvalidInput, Problem
from evalsite.storage import find_named
from metrics.models import Evaluator
from metrics.resolving import name_problems
from metrics.saving import save_checked

SETTINGS = ("name", "description", "prompt", "judge", "schema", "pass_criteria", "required_inputs")


def save_evaluator(
    project: Project, values: dict[str, Any], *, existing: Evaluator | None = None, actor: str
) -> Evaluator:
    """`values` holds the settings to change, and `judge` among them is a target or None."""
    evaluator = existing or Evaluator(project=project, created_by=actor)
    draft = Evaluator(project=project, **{k: getattr(evaluator, k) for k in SETTINGS} | values)
    draft.name = " ".join(draft.name.split())
    is_new_name = existing is None or draft.name != existing.name
    problems = list(_taken_name(draft.name, evaluator)) if is_new_name else []
    if problems := problems + check_evaluator(draft):
        raise InvalidInput(*problems)
    if existing and draft.name != existing.name and existing.name not in existing.former_names:
        evaluator.former_names = [*existing.former_names, existing.name]
    return save_checked(evaluator, values, actor=actor)


def _taken_name(name: str, evaluator: Evaluator) -> Iterator[Problem]:
    """Suites find an evaluator by any of these, and would get the new one's verdicts instead."""
    others = Evaluator.objects.filter(project=evaluator.project).exclude(pk=evaluator.pk)
    if name in READY_EVALUATORS and name not in evaluator.former_names:
        yield Problem(f"'{name}' is the name of a ready evaluator. Choose another.", ("name",))
    elif other := next((e for e in others if name in (*e.former_names, str(e.pk))), None):
        message = f"Suites may still name the evaluator '{other}' as '{name}'. Choose another name."
        yield Problem(message, ("name",))


def find_evaluator(project: Project, name_or_id: str) -> Evaluator:
    return find_named(Evaluator.objects.filter(project=project), name_or_id)


@transaction.atomic
def delete_evaluator(evaluator: Evaluator, *, actor: str) -> None:
    """One that a suite or a run configuration still uses is not deleted."""
    dependents.refuse_if_used(evaluator, evaluator.run_configs.all())
    audit.record(actor, "delete", evaluator)
    evaluator.delete()


def check_evaluator(draft: Evaluator) -> list[Problem]:
    problems = list(name_problems(draft.name))
    if (judge := draft.judge) is not None:
        if judge.project_id != draft.project_id or judge.private:
            problems.append(
                Problem("The judge must be a shared target of the project.", ("judge",))
            )
        elif judge.spec.protocol not in CHAT_PROTOCOLS:
            problems.append(Problem(f"'{judge}' is not a chat model.", ("judge",)))
    try:
        configure(LlmJudge, draft.config)
    except InvalidInput as error:
        problems += [Problem(each.message, each.path[1:], each.code) for each in error.problems]
    return problems
