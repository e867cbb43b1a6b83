"""Cases, scores by a field and trends as text for a terminal."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click
from django.utils.timezone import localtime

from evalsite.core.terminal import dim, table
from evalsite.core.wording import NO_VALUE, count, figure, milliseconds, one_line, span
from runs.results.confusion import Confusion
from runs.results.failures import FailureGroup, Failures

LISTED_CASES = 10


def _print_table(headings: tuple[str, ...], rows: list[list[str]]) -> None:
    click.echo("\n".join(table([list(map(dim, headings)), *rows], indent="")))


def print_breakdown(breakdown: dict[str, Any]) -> None:
    rows = [
        [
            one_line(group["value"], 50) or "(empty)",
            figure(group["score"]),
            span(group["interval"]),
            f"{group['failing']:,} of {group['cases']:,}",
        ]
        for group in breakdown["groups"]
    ]
    _print_table((one_line(breakdown["field"], 50), "Score", "95% interval", "Failing"), rows)
    _print_rest(breakdown["values"] - len(rows))


def print_confusions(confusions: list[Confusion]) -> None:
    for each in confusions:
        rows = [
            [
                one_line(row.label, 30),
                *(f"{number:,}" for number in (*row.answered, row.other)),
                *map(figure, (row.precision, row.recall)),
            ]
            for row in each.rows
        ]
        click.echo(f"What was answered, by {one_line(each.metric)}:")
        labels = (one_line(row.label, 12) for row in each.rows)
        _print_table(("Expected", *labels, "Other", "Precision", "Recall"), rows)
    if not confusions:
        click.echo("The answers are not held against a few labels.")


def print_failures(found: Failures) -> None:
    def rows(groups: list[FailureGroup]) -> list[list[str]]:
        return [
            [
                one_line(each.title, 60),
                ("" if each.before is None else f"{each.before:,}, now ") + f"{each.cases:,}",
                one_line(", ".join(example.name for example in each.examples), 60),
            ]
            for each in groups
        ]

    if not (found.groups or found.causes):
        click.echo("No case fails.")
        return
    _print_table(("Why they fail", "Cases", "For example"), rows(found.groups))
    if (explained := found.explained) and found.causes:
        click.echo()
        heading = f"In the opinion of {one_line(explained.judge, 40)}"
        _print_table((heading, "Cases", "For example"), rows(found.causes))
    if explained and explained.error:
        click.echo(f"Explaining stopped: {one_line(explained.error, 400)}", err=True)


def print_cases(cases: dict[str, Any]) -> None:
    rows = [
        [
            one_line(case["name"], 40),
            case["result"],
            figure(case["score"]),
            f"{case['passes']} of {case['tries']}",
            one_line(case["error"] or case["preview"], 60),
        ]
        for case in cases["results"]
    ]
    if not rows:
        click.echo("No such cases.")
        return
    _print_table(("Case", "Result", "Score", "Passed", "Answer"), rows)
    _print_rest(cases["count"] - len(rows))


def print_side_by_side(cases: dict[str, Any]) -> None:
    rows = [
        [
            "" if place else one_line(case["name"], 40),
            one_line(target, 30),
            answer["result"],
            figure(answer["score"]),
            one_line(answer["error"] or answer["preview"], 60),
        ]
        for case in cases["results"]
        for place, (target, answer) in enumerate(case["answers"].items())
    ]
    if not rows:
        click.echo("They agree on every case.")
        return
    _print_table(("Case", "Target", "Result", "Score", "Answer"), rows)
    _print_rest(cases["count"] - len(cases["results"]))


def _print_rest(rest: int) -> None:
    if rest > 0:
        click.echo(dim(f"and {rest:,} more"))


def print_trends(trends: dict[str, Any]) -> None:
    if not trends["runs"]:
        click.echo("No runs yet.")
        return
    headings = ("Run", "Started", "Target", "Score", "95% interval", "Verdict", "Changed")
    _print_table(headings, [row for run in trends["runs"] for row in _run_rows(run)])
    seconds = trends["average_seconds"]
    facts = [
        f"Score range {span(trends['score_range'])}",
        f"average run time {milliseconds(seconds and seconds * 1000)}",
    ]
    if trends["threshold"] is not None:
        runs = count(trends["whole_runs"], "run")
        facts.append(f"{trends['passed_runs']} of {runs} reached {trends['threshold']:g}")
    click.echo(f"\n{'; '.join(facts)}.")
    _print_unsteady(trends["stability"])
    _print_suspects(trends["suspects"]["cases"])


def _print_suspects(cases: list[dict[str, Any]]) -> None:
    why = {"agreed": "systems agree", "always_failed": "always failed"}
    rows = [
        [
            one_line(case["name"], 40),
            why[case["reason"]],
            *(one_line(case[key] or NO_VALUE, 40) for key in ("reference", "answer")),
        ]
        for case in cases[:LISTED_CASES]
    ]
    if rows:
        click.echo()
        _print_table(("Cases to check", "Why", "Reference", "Answer"), rows)
        _print_rest(len(cases) - len(rows))


def _run_rows(run: dict[str, Any]) -> Iterator[list[str]]:
    started = localtime(datetime.fromisoformat(run["created_at"]))
    for target in run["targets"]:
        yield [
            run["id"][:8],
            f"{started:%Y-%m-%d %H:%M}",
            one_line(target["name"], 30),
            figure(target["score"]),
            span(target["interval"]),
            "partial" if run["partial"] else target["verdict"] or NO_VALUE,
            ", ".join(run["changes"]),
        ]


def _print_unsteady(stability: dict[str, Any]) -> None:
    rows = [
        [one_line(case["name"], 60), str(case["flips"]), f"{case['passes']} of {case['runs']}"]
        for case in stability["cases"][:LISTED_CASES]
        if case["flips"]
    ]
    if rows:
        click.echo()
        _print_table(("Least stable cases", "Flips", "Passed"), rows)
        _print_rest(stability["counts"]["flaky"] + stability["counts"]["changed"] - len(rows))
