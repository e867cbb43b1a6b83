"""The `evalsite` command. Each module of `commands` holds one subcommand, named `command`."""

import io
import os
import pkgutil
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from evalsite import __version__
from evalsite.cli import commands
from evalsite.errors import EvalsiteError
from evalsite.files import lack_of_room

BAD_INPUT = 2
COULD_NOT_TELL = 3


class LazyCommands(click.Group):
    """Imports only the subcommand that was asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        # Python and click would exit with 1, which a pipeline reads as a failed evaluation.
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(COULD_NOT_TELL)
        except Exception as error:
            message, code = explained(error)
            with suppress(OSError):  # the log may be on the disk that is full
                click.echo(message, err=True)
            _drop_unwritten_output()
            ctx.exit(code)


def explained(error: Exception) -> tuple[str, int]:
    """What to print, and the exit code. Only a fault of our own has a traceback."""
    if said := lack_of_room(error):
        problems = getattr(error, "problems", None)
        place = problems[0].file if problems else getattr(error, "filename", None)
        detail = f"{place}: {said}" if place else said
        return f"Error: The disk is full. {detail}. Free some space, and try again.", COULD_NOT_TELL
    if isinstance(error, EvalsiteError):
        return "\n".join(f"Error: {line}" for line in str(error).splitlines()), BAD_INPUT
    from django.db import InterfaceError, OperationalError

    if isinstance(error, OperationalError | InterfaceError):
        return f"Error: The database failed: {' '.join(str(error).split())}", COULD_NOT_TELL
    return traceback.format_exc().rstrip(), COULD_NOT_TELL


def _drop_unwritten_output() -> None:
    """Python would try it again on the way out, complain, and exit with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="evalsite")
def main() -> None:
    """Evaluate LLM models, agents and MCP tools, and learn whether a change is real."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the locale lacks must not turn a finished run into a crash.
        sys.stdout.reconfigure(errors="replace")
