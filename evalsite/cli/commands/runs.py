from typing import TYPE_CHECKING

import click

from evalsite.cli.common import json_option, open_project, print_json, print_table, project_option

if TYPE_CHECKING:
    from evalsite.core.summary import Summary, TargetSummary
    from runs.models import Run

HEADINGS = (
    "Run",
    "Started",
    "Suite",
    "Name",
    "Status",
    "Trials",
    "Score (95% interval)",
    "Verdict",
)


@click.command("runs")
@click.option("--suite", "suite_name", metavar="NAME", help="Only this suite's runs.")
@click.option("--limit", type=click.IntRange(min=1), help="Only the newest so many.")
@project_option
@json_option
def command(suite_name: str | None, limit: int | None, project_name: str, as_json: bool) -> None:
    """List runs, newest first."""
    project = open_project(project_name)
    from evalsite.storage import unless_busy
    from runs.models import Run
    from runs.results.summaries import summary_of
    from runs.services.control import end_abandoned_runs
    from suites.services import find_suite

    with unless_busy():
        end_abandoned_runs()
    runs = Run.objects.filter(Run.LASTING, project=project)
    if suite_name:
        runs = runs.filter(suite=find_suite(project, suite_name))
    summaries = [(run, summary_of(run)) for run in runs[:limit]]
    if as_json:
        print_json([summary for _, summary in summaries])
    elif summaries:
        print_table([HEADINGS, *(_row(run, summary) for run, summary in summaries)])
    else:
        click.echo("No runs yet. `evalsite init` writes a suite to start from.")


def _row(run: "Run", summary: "Summary") -> tuple[str, ...]:
    from django.utils.timezone import localtime

    return (
        run.short_id,
        f"{localtime(run.created_at):%Y-%m-%d %H:%M}",
        summary.suite,
        "" if run.name == summary.suite else run.name,
        run.status + (", partial" if run.is_partial else ""),
        f"{summary.trials.scored} of {summary.trials.total}",
        ", ".join(map(_score, summary.targets)),
        summary.verdict or "-",
    )


def _score(target: "TargetSummary") -> str:
    if target.score is None or target.interval is None:
        return "-"
    low, high = target.interval
    return f"{target.score:.3f} ({low:.3f} to {high:.3f})"
