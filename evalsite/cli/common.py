"""Options and output that the commands share."""

import getpass
import json
from typing import TYPE_CHECKING, Any

import click

from evalsite.errors import NotFound, suggest

if TYPE_CHECKING:
    from evalsite.accounts.models import Project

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


def local_actor() -> str:
    """Who "Created by" names for work done from the command line."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False, default=str))
