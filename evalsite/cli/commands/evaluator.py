"""`evalsite evaluator`: the project's prompts for a judge."""

import json
from typing import TYPE_CHECKING, Any

import click

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    print_json,
    print_table,
    project_option,
)
from evalsite.startup import start

if TYPE_CHECKING:
    from metrics.models import Evaluator


@click.group("evaluator")
def command() -> None:
    """Add, list and delete evaluators: prompts for a judge."""
    start(server=True)  # --json prints what the API does


def _from_json(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"This is not valid JSON: {error}.") from None


@command.command()
@click.argument("name")
@click.option("--prompt", help="What to judge, and how.")
@click.option("--judge", metavar="TARGET", help="A stored target.  [default: the suite's judge]")
@click.option("--description", help="Your own note.")
@click.option("--schema", metavar="JSON", callback=_from_json, help="Of the judge's answer.")
@click.option(
    "--pass-criteria", metavar="JSON", callback=_from_json, help="Conditions on that answer."
)
@click.option(
    "--required-input",
    "required_inputs",
    metavar="NAME",
    multiple=True,
    help="An input that the prompt can't do without, such as expected_output.",
)
@click.option("--update", is_flag=True, help="Change the evaluator of this name.")
@project_option
@json_option
def add(name: str, update: bool, project_name: str, as_json: bool, **values: Any) -> None:
    """Store an evaluator, which suites and run configurations can then name."""
    project = open_project(project_name, create=True)
    from evalsite.targets.services import find_target
    from metrics.evaluators import find_evaluator, save_evaluator

    existing = find_evaluator(project, name) if update else None
    values["name"] = None if existing else name
    values["required_inputs"] = list(values["required_inputs"]) or None
    given = {key: value for key, value in values.items() if value is not None}
    if "judge" in given:
        given["judge"] = find_target(project, given["judge"])
    evaluator = save_evaluator(project, given, existing=existing, actor=local_actor())
    if as_json:
        print_json(_document(evaluator))
    else:
        click.echo(f"Saved evaluator '{evaluator}'.")


@command.command("list")
@project_option
@json_option
def list_evaluators(project_name: str, as_json: bool) -> None:
    """List the stored evaluators."""
    project = open_project(project_name)
    from evalsite.core.metrics.judging.ready import READY_EVALUATORS
    from metrics.models import Evaluator

    evaluators = Evaluator.objects.filter(project=project).select_related("judge")
    if as_json:
        print_json([_document(each) for each in evaluators])
    elif evaluators:
        rows = [(each.name, str(each.judge or "-"), each.summary) for each in evaluators]
        print_table([("NAME", "JUDGE", "DESCRIPTION"), *rows])
    else:
        ready = ", ".join(READY_EVALUATORS)
        click.echo(f"No stored evaluators. These are ready to use: {ready}.", err=True)


@command.command()
@click.argument("name")
@project_option
def delete(name: str, project_name: str) -> None:
    """Delete an evaluator that no run configuration has. Suites that use it become invalid."""
    project = open_project(project_name)
    from metrics.evaluators import delete_evaluator, find_evaluator

    evaluator = find_evaluator(project, name)
    delete_evaluator(evaluator, actor=local_actor())
    click.echo(f"Deleted evaluator '{evaluator}'.")


def _document(evaluator: "Evaluator") -> Any:
    from metrics.api import EvaluatorSerializer

    return EvaluatorSerializer(evaluator).data
