"""The cases whose reference may be wrong, by what a suite's systems have made of them."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Struct

from datasets.models import Case
from evalsite.core.summary import Document, Id, about
from evalsite.jsontext import as_text, to_json
from runs.models import Run
from runs.results.analyses import remembered
from runs.results.answers import Answer, answers, reference_of
from runs.results.cases import case_results
from runs.results.stability import RUNS_SHOWN
from runs.results.trends import stored_targets

MOST_RESULTS = 20  # of runs' targets
MOST_LISTED = 100
_MOST_READ = 2000
Reason = Literal["agreed", "always_failed"]
_Result = tuple[Run, int]
_Key = tuple[str, str]  # a case's name and fingerprint: an edit makes it another case


class SuspectCase(Struct):
    name: str
    reason: Annotated[
        Reason,
        about("`agreed`: the stronger systems give one answer, which is not the reference."),
    ]
    failed: Annotated[int, about("In how many results.")]
    results: int
    reference: str | None
    answer: Annotated[str, about("The strongest system's.")]
    case_id: int
    dataset: Id = ""
    number: Annotated[int, about("The case's, in its dataset.")] = 0


class Suspects(Document):
    systems: Annotated[int, about("Different models, settings or prompts.")]
    cases: Annotated[list[SuspectCase], about("Up to 100 that have not been edited since.")]


def suspects(runs: Sequence[Run]) -> Suspects:
    """Over the last ten of `runs`, which are oldest first."""
    runs = runs[-RUNS_SHOWN:]
    if not runs:
        return Suspects(0, [])
    found = remembered(runs, "suspects", Suspects, lambda: _work_out(runs))
    found.cases = _as_they_stand(found.cases)
    return found


def _work_out(runs: Sequence[Run]) -> Suspects:
    # A rescore has its source's replies, which must not count twice.
    rescored = {run.source_id for run in runs if run.origin == Run.Origin.RESCORED}
    runs = [run for run in runs if run.pk not in rescored]
    results = [(run, at) for run in runs for at in range(len(run.frozen.targets))][-MOST_RESULTS:]
    systems = {_system(*each): each for each in results}
    ranked = sorted(systems.values(), key=lambda r: -(stored_targets(r[0])[r[1]].score or 0))
    strong = ranked[: max(2, (len(ranked) + 1) // 2)]
    failed = {result: _failing(*result) for result in results}
    # The cases as the latest run that had them all saw them.
    latest = next((r for r in reversed(results) if not r[0].is_partial), results[-1])
    wanted = {key for each in failed.values() for key in each}
    seen: Counter[_Key] = Counter()
    current: set[_Key] = set()
    for result in results:
        keys = {(c.name, c.fingerprint) for c in case_results(*result) if c.tries} & wanted
        seen.update(keys)
        current = keys if result == latest else current
    failures = Counter(key for each in failed.values() for key in each)
    by_all = [key for key in failed[strong[0]] if all(key in failed[each] for each in strong)]
    agreed = _agreed(strong, failed, [key for key in by_all if key in current][:_MOST_READ])
    always = [key for key in failed[latest] if failures[key] == seen[key] > 1 and key not in agreed]

    def suspect(key: _Key, answer: Answer, reason: Reason, run: Run) -> SuspectCase:
        said = _reference(answer, run), answer.preview
        return SuspectCase(key[0], reason, failures[key], seen[key], *said, answer.case.case_id)

    cases = [suspect(*each, "agreed", strong[0][0]) for each in agreed.items()][: 2 * MOST_LISTED]
    read = _answers(latest, failed, always[: 2 * MOST_LISTED])
    cases += (suspect(*each, "always_failed", latest[0]) for each in read.items())
    return Suspects(len(systems), cases)


def _system(run: Run, index: int) -> str:
    target = run.snapshot["targets"][index]
    return to_json([target["name"], target["spec"], run.frozen.requests_of(index)])


def _failing(run: Run, target: int) -> dict[_Key, int]:
    """Those that no repeat passed, and no error, with their positions."""
    cases = case_results(run, target, "failing")
    return {(c.name, c.fingerprint): c.position for c in cases if not (c.passes or c.errors)}


def _answers(
    result: _Result, failed: dict[_Result, dict[_Key, int]], keys: list[_Key]
) -> dict[_Key, Answer]:
    found = answers(*result, "failing", only={failed[result][key] for key in keys})
    return {(each.case.name, each.case.fingerprint): each for each in found}


def _agreed(
    strong: list[_Result], failed: dict[_Result, dict[_Key, int]], keys: list[_Key]
) -> dict[_Key, Answer]:
    def said(answer: Answer) -> str:
        step = answer.shown.step
        return "" if step.refused else " ".join(answer.text.casefold().split()).rstrip(".")

    if len(strong) < 2:
        return {}
    first = {key: each for key, each in _answers(strong[0], failed, keys).items() if said(each)}
    for result in strong[1:]:
        others = _answers(result, failed, list(first))
        first = {key: first[key] for key, each in others.items() if said(each) == said(first[key])}
    return {key: each for key, each in first.items() if _reference(each, strong[0][0]) is not None}


def _reference(answer: Answer, run: Run) -> str | None:
    scored = (each for each in run.frozen.metrics if each.name in answer.shown.scores)
    values = (reference_of(answer.shown, metric) for metric in scored)
    return next((as_text(each)[:200] for each in values if each is not None), None)


def _as_they_stand(cases: list[SuspectCase]) -> list[SuspectCase]:
    """Without those that someone has fixed or deleted."""
    pinned = Case.objects.in_bulk([each.case_id for each in cases])
    live = Case.objects.filter(
        dataset__in={each.dataset_id for each in pinned.values()},
        number__in=[each.number for each in pinned.values()],
        removed_in=None,
    )
    today = {(each.dataset_id, each.number): (each.data, each.turns) for each in live}
    standing = []
    for suspect in cases:
        case = pinned[suspect.case_id]
        if today.get((case.dataset_id, case.number)) == (case.data, case.turns):
            suspect.dataset, suspect.number = str(case.dataset_id), case.number
            standing.append(suspect)
    return standing[:MOST_LISTED]
