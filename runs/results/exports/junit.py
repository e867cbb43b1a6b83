"""JUnit XML: a test suite for each target, and a test case for each case."""

import re
from collections import Counter
from collections.abc import Iterator
from html import escape
from itertools import groupby
from operator import attrgetter
from typing import Any

from datasets.services import load_cases
from evalsite.core import wording
from evalsite.core.summary import COULD_NOT_TELL, FAILED, Summary, TargetSummary
from runs.models import Run, Slice, Trial
from runs.results.baselines import baseline_of, compare_with
from runs.results.cases import case_results
from runs.results.rules import Rules
from runs.results.summaries import summary_of
from runs.results.trials import CaseResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COUNTS = ("tests", "failures", "errors", "skipped")
_TRIAL_COLUMNS = ("position", "case_name", "latency_ms", "preview", "error_cause", "error")

# The baseline's score for each position that is worse now.
Broken = dict[int, float | None]


class _Suite:
    """One target of one run."""

    def __init__(self, run: Run, summary: Summary, index: int, broken: Broken) -> None:
        self.run, self.index, self.broken = run, index, broken
        self.target = summary.targets[index]
        seen = Counter(_outcome(run, case, broken) for case in case_results(run, index))
        skipped = run.cases_selected - seen[None] - seen["failure"] - seen["error"]
        # A pipeline that reads only this file must not see green when the gate could not tell.
        self.doubt = _why_it_cannot_tell(summary, self.target, has_errors=bool(seen["error"]))
        extra = 1 if self.doubt else 0
        counts = (run.cases_selected + extra, seen["failure"], seen["error"] + extra, skipped)
        self.counts = dict(zip(_COUNTS, counts, strict=True))


def _why_it_cannot_tell(summary: Summary, target: TargetSummary, *, has_errors: bool) -> str:
    """Whatever the test cases don't say themselves."""
    if summary.exit_code != COULD_NOT_TELL:
        return ""
    reason = wording.verdict_reason(target, summary.threshold)
    if summary.stop_message and target.trials.pending:
        return summary.stop_message
    if target.verdict == "incomplete":
        return "" if has_errors and not target.unapplied_metrics else reason
    if summary.is_unpaired(target):
        return wording.NO_PARTNER
    comparison = target.comparison
    if comparison and comparison.exit_code == COULD_NOT_TELL:
        return " ".join([comparison.sentence, *comparison.warnings])
    return reason if summary.is_unsettled(target) else ""


def stream(*runs: Run) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    suites = []
    for run in runs:
        summary = summary_of(run)
        broken = _broken(run, summary.targets)
        suites += [
            _Suite(run, summary, index, broken.get(target.name, {}))
            for index, target in enumerate(summary.targets)
        ]
    totals = {name: sum(suite.counts[name] for suite in suites) for name in _COUNTS}
    yield f"<testsuites {_attributes(name='evalsite', **totals)}>\n"
    for suite in suites:
        yield from _test_suite(suite)
    yield "</testsuites>\n"


def _broken(run: Run, targets: list[TargetSummary]) -> dict[str, Broken]:
    """A gate can fail on cases that still reach the pass mark, and the report must show them."""
    failed: dict[str, Broken] = {
        target.name: {}
        for target in targets
        if target.comparison and target.comparison.exit_code == FAILED
    }
    baseline = baseline_of(run) if failed else None
    for comparison in compare_with(baseline, run) if baseline else ():
        if (name := comparison.candidate.target) in failed:
            for case in (*comparison.broken, *comparison.lower):
                failed[name][case.candidate.position] = case.base.score
    return failed


def _outcome(run: Run, case: CaseResult | None, broken: Broken) -> str | None:
    if case and case.lost:
        return "error"
    if case is None or not case.tries or case.repeats < run.repeats:
        return "skipped"
    return None if case.passed and case.position not in broken else "failure"


def _test_suite(suite: _Suite) -> Iterator[str]:
    run, index, target, broken = suite.run, suite.index, suite.target, suite.broken
    name = f"{run.frozen.name}.{target.name}"
    seconds = f"{run.duration.total_seconds():.3f}" if run.duration else "0"
    yield f"  <testsuite {_attributes(name=name, **suite.counts, time=seconds)}>\n"
    yield "    <properties>\n"
    properties: dict[str, object] = {
        "run": run.id,
        "verdict": target.verdict,
        "score": target.score,
    }
    if comparison := target.comparison:
        properties["comparison"] = comparison.sentence
    for key, value in properties.items():
        if value is not None:
            yield f"      <property {_attributes(name=key, value=value)}/>\n"
    yield "    </properties>\n"
    rules = Rules(run.frozen)
    for case_name, case, trials in _planned_cases(run, index):
        time = f"{sum(trial.latency_ms or 0 for trial in trials) / 1000:.3f}"
        opening = f"    <testcase {_attributes(classname=name, name=case_name, time=time)}"
        if outcome := _outcome(run, case, broken):
            message, text = _explain(outcome, case, trials, rules, broken)
            inner = f"<{outcome} {_attributes(message=message)}>{_text(text)}</{outcome}>"
            yield f"{opening}>{inner}</testcase>\n"
        else:
            yield f"{opening}/>\n"
    if suite.doubt:
        error = f"<error {_attributes(message=suite.doubt)}>{_text(suite.doubt)}</error>"
        yield f"    <testcase {_attributes(classname=name, name='(the run)')}>{error}</testcase>\n"
    yield "  </testsuite>\n"


def _planned_cases(run: Run, target: int) -> Iterator[tuple[str, CaseResult | None, list[Any]]]:
    """Every case of the run in order, finished or not, with its trials."""
    results = case_results(run, target)
    upcoming = next(results, None)
    plan = Slice.objects.filter(run=run).order_by("first").values_list("first", "case_ids")
    for first, case_ids in plan.iterator(100):
        numbers = (run.trial_number(first, 0, 0), run.trial_number(first + len(case_ids), 0, 0) - 1)
        rows = Trial.objects.filter(run=run, target=target, number__range=numbers)
        found = rows.order_by("number").values_list(*_TRIAL_COLUMNS, named=True)
        trials = {position: list(its) for position, its in groupby(found, attrgetter("position"))}
        unplayed = [each for at, each in enumerate(case_ids, start=first) if at not in trials]
        names = {case.id: case.name for case in load_cases(unplayed)} if unplayed else {}
        for position, case_id in enumerate(case_ids, start=first):
            if upcoming and upcoming.position == position:
                yield upcoming.name, upcoming, trials.get(position, [])
                upcoming = next(results, None)
            else:
                yield names.get(case_id) or trials[position][0].case_name, None, []


def _explain(
    outcome: str, case: CaseResult | None, trials: list[Any], rules: Rules, broken: Broken
) -> tuple[str, str]:
    if case is None or outcome == "skipped":
        unscored = case and not case.tries
        return "No metric gave it a score." if unscored else "The run did not finish it.", ""
    errors = list(dict.fromkeys(f"{t.error_cause}: {t.error}" for t in trials if t.error))
    if outcome == "error":
        return wording.one_line(errors[0] if errors else "An error.", 200), "\n".join(errors)
    lines = [f"{key} = {wording.figure(value)}" for key, value in rules.shown(case.values).items()]
    lines += dict.fromkeys(f"Answer: {trial.preview}" for trial in trials if trial.preview)
    return _why_it_failed(case, rules, broken), "\n".join(lines + errors)


def _why_it_failed(case: CaseResult, rules: Rules, broken: Broken) -> str:
    shown, score = rules.shown(case.values), wording.figure(case.score)
    if missed := rules.missed_thresholds(case.values):
        return " ".join(
            f"{key} is {wording.figure(shown[key])}, which misses its threshold of {least:g}."
            for key, least in missed.items()
        )
    if case.position in broken:
        return f"Score {score} is below the baseline's {wording.figure(broken[case.position])}."
    return f"Score {score} is below {rules.pass_mark:g}."


def _text(value: object) -> str:
    return escape(_NOT_IN_XML.sub("\ufffd", str(value)))


def _attributes(**attributes: object) -> str:
    spelled = " ".join(f'{name}="{_text(value)}"' for name, value in attributes.items())
    return spelled.replace("\n", "&#10;").replace("\r", "&#13;").replace("\t", "&#9;")
