"""Options and output that the commands share."""

import getpass
import json
import sys
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalsite.errors import NotFound, suggest
from evalsite.files import replacing, unwritable

if TYPE_CHECKING:
    from evalsite.accounts.models import Project
    from runs.models import Run


class _Filled(click.ParamType):
    """An unset variable in a pipeline must not pass for an option that was left out."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value.strip() else self.fail("It is empty.", param, ctx)


FILLED = _Filled()

output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    callback=lambda context, option, path: None if str(path) == "-" else path,
    help="The file to write.  [default: standard output]",
)
project_option = click.option(
    "--project",
    "project_name",
    default="default",
    envvar="EVALSITE_PROJECT",
    show_default=True,
    metavar="NAME",
    help="The project to work in.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON value and nothing else."
)
prometheus_port_option = click.option(
    "--prometheus-port",
    type=click.IntRange(0, 65535),
    default=9464,
    envvar="EVALSITE_PROMETHEUS_PORT",
    show_default=True,
    help="Where Prometheus metrics are served. 0 turns them off.",
)


def open_project(name: str, *, create: bool = False) -> "Project":
    """Start Django and find the project. Commands that store something may create it."""
    from evalsite.startup import start

    start()
    from evalsite.accounts.models import Project
    from evalsite.accounts.projects import ensure_project

    if create:
        return ensure_project(name, actor=local_actor())
    if project := Project.objects.filter(name=name).first():
        return project
    known = Project.objects.values_list("name", flat=True)
    raise NotFound(f"There is no project '{name}'.{suggest(name, known)}")


def open_run(project_name: str, reference: str) -> "Run":
    project = open_project(project_name)
    from runs.results.references import resolve_run

    return resolve_run(project, reference)


def local_actor() -> str:
    """Who "Created by" names for work done from the command line."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"


def read_secret(what: str) -> str:
    """From standard input, so that it stays out of the shell's history and the process list."""
    typed = sys.stdin.isatty()
    secret = click.prompt(what, hide_input=True, err=True) if typed else sys.stdin.read()
    if not secret.strip():
        raise click.UsageError(f"Standard input held no {what}.")
    return secret


def print_json(value: Any) -> None:
    """In UTF-8, whatever the locale."""
    text = json.dumps(value, indent=2, ensure_ascii=False, default=_spelled)
    click.echo(text.encode(errors="backslashreplace"))


def _spelled(value: Any) -> Any:
    import msgspec

    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value)
    return value.isoformat() if isinstance(value, date) else str(value)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    from evalsite.core.wording import one_line

    cells = [[one_line(cell, 300) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def tell(kind: str, lines: Iterable[object]) -> None:
    for line in lines:
        click.echo(f"{kind}: {line}", err=True)


def write_output(path: Path | None, pieces: Iterable[str | bytes]) -> None:
    """To the file, whole or not at all, or else to standard output."""
    chunks = (each.encode(errors="replace") if isinstance(each, str) else each for each in pieces)
    if path is not None:
        with replacing(path) as file:
            file.writelines(chunks)
        return
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects
    except OSError as error:
        raise unwritable("Standard output", error) from error
