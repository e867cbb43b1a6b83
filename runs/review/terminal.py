"""Calibrations and answers as text for a terminal."""

from collections.abc import Iterator
from typing import Any

import click

from evalsite.core import wording
from evalsite.core.summary import Measure
from evalsite.core.terminal import dim, table
from evalsite.core.wording import NO_VALUE, count, one_line
from runs.review.labels import progress
from runs.review.models import ReviewQueue
from runs.review.wording import version_change

LISTED_DISAGREEMENTS = 5
_MEASURES = {
    "kappa": "Cohen's kappa",
    "agreement": "Agreement",
    "missed_failures": "Missed failures",
    "false_alarms": "False alarms",
}


def estimate(measure: dict[str, Any]) -> str:
    return wording.estimate(Measure(measure["value"], measure["interval"]))


def queue_document(queue: ReviewQueue) -> dict[str, Any]:
    settings = ("output", "instructions", "size", "seed", "pass_mark")
    return {
        "id": str(queue.id),
        "run": str(queue.run_id),
        "target": queue.target_name,
        **{name: getattr(queue, name) for name in settings},
        "progress": progress(queue),
    }


def queue_line(queue: ReviewQueue) -> str:
    done = progress(queue)
    subject = one_line(f"{queue.output} on {queue.target_name}")
    labelled = f"{done['labelled']:,} of {count(done['answers'], 'answer')} labelled"
    return f"{queue.short_id}  {subject}  run {queue.run.short_id}  {labelled}"


def calibration_lines(report: dict[str, Any]) -> Iterator[str]:
    by_model = f", {report['model_labels']:,} model-labelled" * bool(report["model_labels"])
    labelled = f"{report['labelled']:,} of {count(report['answers'], 'answer')} labelled{by_model}"
    name = click.style(one_line(report["output"]), bold=True)
    yield f"{name} on {one_line(report['target'])}  queue {report['queue'][:8]}  {dim(labelled)}"
    versions = report["versions"]
    if not report["labelled"] or not versions:
        return
    if len(versions) > 1:
        yield from ("", "  The judge's versions, on the held-out labels (95% intervals)")
        yield from table(list(_side_by_side(versions)))
    yield from _in_detail(versions[-1])
    if pairs := report["between_reviewers"]:
        yield from ("", "  Between reviewers")
        yield from table([_pair(each) for each in pairs])


def _side_by_side(versions: list[dict[str, Any]]) -> Iterator[list[str]]:
    yield ["", *(f"{each['number']}: {one_line(each['run_name'], 30)}" for each in versions)]
    for key, label in _MEASURES.items():
        yield [dim(label), *(estimate(each["held_out"][key]) for each in versions)]
    changes = (each["against_previous"] for each in versions)
    cells = (f"{each['verdict']}, {version_change(each)}" if each else NO_VALUE for each in changes)
    yield [dim("Change"), *cells]


def _in_detail(version: dict[str, Any]) -> Iterator[str]:
    found, score = version["all"], version["score"]
    answers = count(found["answers"], "answer")
    yield from (
        "",
        f"  Version {version['number']}, on all {answers} with a verdict (95% intervals)",
    )
    cells = {name: f"{cell['count']:,}" for name, cell in found["matrix"].items()}
    yield from table([[dim(label), estimate(found[key])] for key, label in _MEASURES.items()])
    yield ""
    matrix = [
        ["", dim("Judge passes"), dim("Judge fails")],
        [dim("Labelled pass"), cells["both_pass"], cells["false_alarms"]],
        [dim("Labelled fail"), cells["missed_failures"], cells["both_fail"]],
    ]
    if outcomes := found["outcomes"]:
        matrix = [["", *(dim(f"Judge: {each}") for each in outcomes)]]
        matrix += ([dim(f"Labels: {k}"), *map(str, row.values())] for k, row in outcomes.items())
    yield from table(matrix)
    yield ""
    ways = {
        "The judge alone": score.raw,
        "The labels alone": score.labels_alone,
        "Corrected": score.corrected,
    }
    yield from table([[dim(label), wording.estimate(each)] for label, each in ways.items()])
    yield f"    {wording.correction_note(score)}"
    if listed := version["disagreements"]:
        yield from ("", "  Disagreements")
        yield from table([_disagreement(each) for each in listed[:LISTED_DISAGREEMENTS]])
        rest = len(listed) - LISTED_DISAGREEMENTS
        yield from [dim(f"    and {rest:,} more, which --json lists")] * (rest > 0)
    if hidden := version["hidden_disagreements"]:
        yield dim(f"    {count(hidden, 'disagreement')} on held-out answers: see --reveal")


def _disagreement(each: dict[str, Any]) -> list[str]:
    texts = (one_line(each[key], 40) for key in ("question", "answer"))
    return [each["kind"].replace("_", " "), one_line(each["case"], 30), *map(dim, texts)]


def _pair(pair: dict[str, Any]) -> list[str]:
    names = one_line(" and ".join(pair["reviewers"]), 60)
    return [names, f"kappa {estimate(pair['kappa'])}", dim(count(pair["answers"], "answer"))]


def printable(text: str) -> str:
    """All of a user's text, without what would steer the terminal."""
    return "".join(each if each.isprintable() or each in "\n\t" else " " for each in text)
