"""`evalsite suite`: check, store, try, list and export suites."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from evalsite.cli import BAD_INPUT, COULD_NOT_TELL, playing
from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    output_option,
    print_json,
    project_option,
    tell,
    write_output,
)
from evalsite.errors import InvalidInput, Problem

if TYPE_CHECKING:
    from suites.models import Suite
    from suites.services.trying import TryOut


@click.group("suite")
def command() -> None:
    """Check, store, try, list and export suites."""


@command.command("check")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@project_option
@json_option
def check(files: tuple[Path, ...], project_name: str, as_json: bool) -> None:
    """Report every mistake in suite files. Nothing is stored and no target is called."""
    project = open_project(project_name)
    from suites.services import check_suite_file

    reports = []
    for file in files:
        problems: list[Problem] = []
        try:
            warnings = check_suite_file(project, file, actor=local_actor())
        except InvalidInput as error:
            problems, warnings = error.problems, []
        listed = [_problem(each) for each in problems]
        reports.append(
            {"file": str(file), "valid": not listed, "problems": listed, "warnings": warnings}
        )
        if not as_json:
            tell("Warning", warnings)
            tell("Error", problems)
            click.echo(f"{file} is valid." if not problems else "", nl=not problems)
    if as_json:
        print_json(reports)
    if not all(report["valid"] for report in reports):
        raise click.exceptions.Exit(BAD_INPUT)


def _problem(problem: Problem) -> dict[str, Any]:
    place = {"file": problem.file, "line": problem.line, "path": problem.dotted_path}
    return {**place, "code": problem.code, "message": problem.message}


@command.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@playing.overwrite_option
@project_option
@json_option
def import_(file: Path, overwrite: bool, project_name: str, as_json: bool) -> None:
    """Store a suite file without running it."""
    project = open_project(project_name, create=True)
    suite = playing.load_suite(project, file, overwrite=overwrite)
    if as_json:
        print_json(_described(suite))
    else:
        click.echo(f"Stored {suite.name}.")


@command.command("try")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--suite", "name", help="A stored suite, in place of a file.")
@click.option("--case", help="The case's name.  [default: the first]")
@click.option("--target", help="The target's name.  [default: the first]")
@click.option("--variant", help="The variant's name.  [default: the first]")
@project_option
@json_option
def try_(
    file: Path | None,
    name: str | None,
    case: str | None,
    target: str | None,
    variant: str | None,
    project_name: str,
    as_json: bool,
) -> None:
    """Send one case, and show each request, reply and column. Nothing is stored."""
    if (file is None) == (name is None):
        raise click.UsageError("Give a suite file, or --suite NAME.")
    project = open_project(project_name)
    from suites.services import find_suite
    from suites.services.saving import checked_file
    from suites.services.trying import case_to_try, prepare_try_out, target_to_try, variant_to_try

    if file is None:
        suite, warnings = find_suite(project, str(name)), list[str]()
        send = prepare_try_out(
            suite,
            case_to_try(suite, case),
            target=target_to_try(suite, target),
            variant=variant_to_try(suite, variant),
        )
    else:
        with checked_file(project, file, actor=local_actor()) as draft:
            suite, warnings = draft.suite, draft.warnings
            send = prepare_try_out(
                suite,
                draft.cases.find(case) if draft.cases else case_to_try(suite, case),
                target=target_to_try(suite, target),
                variant=variant_to_try(suite, variant),
                open_endpoint=draft.open_endpoint,
                read_file=draft.read_file,
            )
    result = send()
    result.warnings = list(dict.fromkeys(warnings + result.warnings))
    if as_json:
        print_json(msgspec.to_builtins(result))
    else:
        _print_steps(result)
    if result.steps[-1].error:
        raise click.exceptions.Exit(COULD_NOT_TELL)


def _print_steps(result: "TryOut") -> None:
    tell("Warning", result.warnings)
    for index, step in enumerate(result.steps):
        heading = (
            f"{result.case} on {result.target}: request {step.request + 1}, turn {step.turn + 1}"
        )
        click.secho(heading, bold=True)
        scores = {
            each.metric: each.outcome.error or each.outcome.values
            for each in result.scores
            if each.step == index
        }
        calls = [each.as_chat() for each in step.around_answer[0]]
        shown: dict[str, Any] = {"Sent": step.sent, "Tools": calls, "Reply": step.body}
        shown |= {"Columns": step.columns, "Metrics": scores, "Ended": step.ended}
        for label, value in shown.items():
            if value:
                click.secho(label, dim=True)
                print_json(value)
        tell("Warning", step.warnings)
        tell("Error", [step.error.message] if step.error else [])


@command.command("list")
@project_option
@json_option
def list_(project_name: str, as_json: bool) -> None:
    """List the stored suites, newest first."""
    project = open_project(project_name)
    from suites.models import Suite

    suites = [_described(each) for each in Suite.listed().filter(project=project)]
    if as_json:
        print_json(suites)
        return
    width = max((len(each["name"]) for each in suites), default=0)
    for each in suites:
        state = "valid  " if each["valid"] else "invalid"
        targets = ", ".join(each["targets"])
        click.echo(f"{each['name']:<{width}}  {state}  {each['cases']:>7,} cases  {targets}")
    if not suites:
        click.echo("There are no suites yet. `evalsite init` writes one to start from.")


@command.command("export")
@click.argument("name")
@output_option
@click.option("--standalone", is_flag=True, help="Write out shared targets and datasets too.")
@project_option
@json_option
def export(
    name: str, output: Path | None, standalone: bool, project_name: str, as_json: bool
) -> None:
    """Write a stored suite as a suite file: YAML, or JSON with --json or a .json output."""
    project = open_project(project_name)
    from suites.services import find_suite
    from suites.services.transfer import suite_file

    as_json = as_json or bool(output and output.suffix.lower() == ".json")
    text = suite_file(find_suite(project, name), standalone=standalone, as_json=as_json)
    write_output(output, [text])


@command.command("delete")
@click.argument("name")
@click.confirmation_option(prompt="Delete the suite, its runs and its private cases?")
@project_option
def delete(name: str, project_name: str) -> None:
    """Delete a suite with its runs and private cases. A public dataset stays."""
    project = open_project(project_name)
    from suites.services import delete_suite, find_suite

    suite = find_suite(project, name)
    delete_suite(suite, actor=local_actor())
    click.echo(f"Deleted {suite.name}.")


@command.command("schema")
def schema() -> None:
    """Print the JSON Schema of suite files, for an editor to complete and check them."""
    from evalsite.startup import start

    start()
    from evalsite.core.spec import SuiteSpec

    document = msgspec.json.schema(SuiteSpec)
    file = {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]}
    for part in ("SuiteSpec", "RequestSpec"):
        for key in ("prompt", "system"):
            document["$defs"][part]["properties"][key]["anyOf"].append(file)
    print_json(document)


def _described(suite: "Suite") -> dict[str, Any]:
    from suites.services import check_suite

    return {
        "id": suite.pk,
        "name": suite.name,
        "type": suite.type,
        "targets": [target.name for target in suite.targets],
        "cases": suite.dataset.case_count if suite.dataset else 0,
        "valid": not check_suite(suite),
    }
