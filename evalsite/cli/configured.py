"""What the commands that play a run configuration share."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import click

from evalsite.cli import playing
from evalsite.cli.common import local_actor

if TYPE_CHECKING:
    from evalsite.accounts.models import Project
    from metrics.models import Evaluator
    from runs.services import RunOptions

OVERRIDES = (
    "name",
    "repeats",
    "concurrency",
    "margin",
    "until_decided",
    "race",
    "budget",
    "use_cache",
)

suite_option = click.option(
    "--suite", "suite_name", metavar="NAME", help="Needed only if two suites have this name."
)


def evaluator_options(command: playing.Command) -> playing.Command:
    """The command gets `evaluator_names` and `no_evaluators`."""
    some = click.option(
        "--evaluator",
        "evaluator_names",
        metavar="NAME",
        multiple=True,
        help="Apply these evaluators in place of the usual ones. May be repeated.",
    )
    none = click.option("--no-evaluators", is_flag=True, help="Apply the suite's metrics alone.")
    return some(none(command))


def chosen_evaluators(
    project: "Project", names: tuple[str, ...], no_evaluators: bool
) -> list["Evaluator"] | None:
    """None if the usual ones stand."""
    from metrics.evaluators import find_evaluator

    if names and no_evaluators:
        raise click.UsageError("Give --evaluator or --no-evaluators, not both.")
    chosen = list(dict.fromkeys(find_evaluator(project, name) for name in names))
    return chosen if names or no_evaluators else None


def run_options(command: playing.Command) -> playing.Command:
    """The command gets `project_name`, the evaluators' options, and what `play` takes."""
    for option in (
        playing.report_options,
        playing.cache_option,
        playing.budget_option,
        playing.race_option,
        playing.until_decided_option,
        playing.margin_option,
        playing.baseline_option(),
        playing.concurrency_option,
        playing.repeats_option,
        click.option("--name", help="A name for the run, such as a commit."),
        evaluator_options,
    ):
        command = option(command)
    return command


def play(usual: "RunOptions", baseline: str | None, **given: Any) -> NoReturn:
    from runs.services import create_run
    from runs.services.options import with_baseline

    assert usual.config
    asked = {name: value for name in OVERRIDES if (value := given.pop(name)) is not None}
    options = with_baseline(usual.config.suite, replace(usual, **asked), baseline)
    run = create_run(usual.config.suite, options, actor=local_actor())
    playing.report([playing.play(run)], **given)
