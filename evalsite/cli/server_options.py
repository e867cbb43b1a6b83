"""The options of commands that can work against a server."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

import click
from click.core import ParameterSource

from evalsite.cli.common import FILLED

Command = TypeVar("Command", bound=Callable[..., Any])

_CONNECTING = (
    click.option(
        "--server", metavar="URL", help="Keep the suite and the run on this evalsite server."
    ),
    click.option("--api-key", metavar="KEY", help="The server's key.  [default: EVALSITE_API_KEY]"),
    click.option(
        "--wait",
        type=click.FloatRange(0),
        default=3600,
        metavar="SECONDS",
        help="How long to wait for the server's scores.  [default: 3600]",
    ),
)
_PLAYING = (
    click.option(
        "--target-url", type=FILLED, metavar="URL", help="With --server: call this address instead."
    ),
    click.option(
        "--target-key-env",
        type=FILLED,
        metavar="VARIABLE",
        help="With --server: it holds the target's key.",
    ),
    click.option(
        "--target-secret-env",
        metavar="NAME=VARIABLE",
        multiple=True,
        help="With --server: it holds the target's ${{secrets.NAME}}.",
    ),
    click.option(
        "--allow-env",
        metavar="VARIABLE[=ADDRESS]",
        multiple=True,
        help="With --server: let the suite use a variable that it names.",
    ),
    click.option(
        "--allow-command",
        metavar="COMMAND",
        multiple=True,
        help="With --server: let the suite start exactly this command.",
    ),
)


def _all_of(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


connecting: Callable[[Any], Any] = _all_of(*_CONNECTING)
connecting_and_playing: Callable[[Any], Any] = _all_of(*_CONNECTING, *_PLAYING)


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    server: str
    api_key: str | None
    wait: float
    project: str | None = None
    target_url: str | None = None
    target_key_env: str | None = None
    target_secret_env: tuple[str, ...] = ()
    allow_env: tuple[str, ...] = ()
    allow_command: tuple[str, ...] = ()

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self | None:
        """Removes these from a command's options. None if it is to work locally."""
        context = click.get_current_context()
        taken = {each.name: options.pop(each.name) for each in fields(cls) if each.name in options}

        def is_given(name: str) -> bool:
            return context.get_parameter_source(name) != ParameterSource.DEFAULT

        if taken["server"] is not None:
            # A key belongs to one project, which need not be the one called `default`.
            project = context.params["project_name"] if is_given("project_name") else None
            return cls(**taken, project=project)
        for name in filter(is_given, taken):
            raise click.UsageError(f"--{name.replace('_', '-')} needs --server.")
        return None
