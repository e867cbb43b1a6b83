"""The `evalsite` command. Each module of `commands` holds one subcommand, named `command`."""

import io
import pkgutil
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from evalsite import __version__
from evalsite.cli import commands
from evalsite.errors import EvalsiteError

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
        except EvalsiteError as error:
            for line in str(error).splitlines():
                click.echo(f"Error: {line}", err=True)
            ctx.exit(BAD_INPUT)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        # Python and click would exit with 1, which a pipeline reads as a failed evaluation.
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(COULD_NOT_TELL)
        except Exception:
            traceback.print_exc()
            ctx.exit(COULD_NOT_TELL)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="evalsite")
def main() -> None:
    """Evaluate LLM models, agents and MCP tools, and learn whether a change is real."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the locale lacks must not turn a finished run into a crash.
        sys.stdout.reconfigure(errors="replace")
