"""Which repeat and which turn of a case explain its result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, NamedTuple

from evalsite.core.metrics.spec import SEPARATOR
from evalsite.jsontext import as_text, storable
from runs.models import Run, Score, Step, Trial
from runs.records import PREVIEW_LENGTH
from runs.results.rules import Rules
from runs.results.trials import standing

_TRIALS_AT_A_TIME = 500


class Turn(NamedTuple):
    """A step, and how it scored."""

    id: int
    request: int
    turn: int
    score: float | None
    passed: bool | None


class Shown(NamedTuple):
    """The turn to show for a case, and the start of its answer."""

    turn: int
    preview: str


def turns_of(trial_ids: Sequence[int], rules: Rules) -> dict[int, list[Turn]]:
    turns = defaultdict(list)
    for start in range(0, len(trial_ids), _TRIALS_AT_A_TIME):
        chosen = {"trial_id__in": trial_ids[start : start + _TRIALS_AT_A_TIME]}
        outputs: dict[tuple[int, int], dict[str, float]] = defaultdict(dict)
        scores = Score.objects.filter(**chosen).values_list("trial", "step", "metric", "outputs")
        for trial, index, metric, own in scores:
            outputs[trial, index] |= {f"{metric}{SEPARATOR}{name}": own[name] for name in own}
        steps = Step.objects.filter(**chosen).values_list("trial", "index", "id", "request", "turn")
        for trial, index, step_id, request, turn in steps:
            values = rules.values(outputs[trial, index])
            turns[trial].append(
                Turn(step_id, request, turn, rules.score(values), rules.passes(values))
            )
    return turns


def worst_turn(turns: list[Turn]) -> Turn:
    """The first of the lowest that failed, or else the last."""
    failed = [each for each in turns if each.passed is False]
    return min(failed, key=lambda each: each.score or 0.0) if failed else turns[-1]


def most_moved(before: list[Turn], after: list[Turn], *, dropped: bool) -> tuple[Turn, Turn]:
    """The same turn in two trials of a case: the first of those that moved furthest that way."""
    earlier = {(each.request, each.turn): each for each in before}
    pairs = [
        (earlier[key], each) for each in after if (key := (each.request, each.turn)) in earlier
    ]

    def moved(pair: tuple[Turn, Turn]) -> tuple[bool, float]:
        high, low = pair if dropped else pair[::-1]
        fall = 0.0 if high.score is None or low.score is None else high.score - low.score
        return (high.passed, low.passed) == (True, False), fall

    found = max(pairs, key=moved, default=None)
    return found if found and moved(found) > (False, 0.0) else (before[-1], after[-1])


def worst_repeat(repeats: Iterable[Trial], rules: Rules) -> Trial:
    def rank(trial: Trial) -> tuple[bool, bool, float]:
        score, result = standing(trial, rules)
        return result != "failed", result != "error", inf if score is None else score

    return min(repeats, key=rank)


def shown_answers(run: Run, trials: Sequence[Trial], rules: Rules) -> dict[int, Shown]:
    """By trial. Its row has the start of its last answer, which may be the one that was right."""
    shown = {trial.id: Shown(0, trial.preview) for trial in trials}
    is_chain = any(len(run.frozen.requests_of(each)) > 1 for each in run.frozen.targets)
    if not is_chain and not any(each.per_turn for each in run.frozen.fields):
        return shown
    worst = {id_: worst_turn(turns) for id_, turns in turns_of(list(shown), rules).items()}
    steps = Step.objects.only("columns").in_bulk([each.id for each in worst.values()])
    for trial_id, turn in worst.items():
        answer = as_text(answer_of(steps[turn.id]))[:PREVIEW_LENGTH]
        shown[trial_id] = Shown(turn.turn, storable(answer))
    return shown


def answer_of(step: Step) -> Any:
    return step.columns.get("answer") or step.columns.get("tool_calls") or ""
