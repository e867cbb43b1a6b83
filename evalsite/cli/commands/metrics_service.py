import secrets
import sys
from importlib import import_module
from pathlib import Path

import click

from evalsite import APPS_DIR


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=5000,
    show_default=True,
    help="0 takes any free port.",
)
@click.option(
    "--judges",
    "judges_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="EVALSITE_METRICS_JUDGES",
    help="A YAML file of the judges for requests that bring none.",
)
@click.option("--no-token", is_flag=True, help="Serve anyone who can reach the port.")
@click.option("--child", is_flag=True, hidden=True)
def command(host: str, port: int, judges_file: Path | None, no_token: bool, child: bool) -> None:
    """Serve every metric over HTTP. Runs start this by themselves when they need it."""
    _put_apps_last()
    from evalsite.core.metrics.catalog import TOKEN_VARIABLE, service_token
    from evalsite.listening import address_of, listen
    from metrics.service import serving
    from metrics.service.judges import Judges

    judges = Judges.from_file(judges_file) if judges_file and not child else Judges()
    listener = listen(host, port)
    click.echo(f"Metrics service: {address_of(listener, host)}")
    token = None if no_token else service_token()
    if token is None and not no_token:
        token = secrets.token_urlsafe(32)
        click.echo(f"Token: {token}")
        click.echo(f"Set {TOKEN_VARIABLE} to keep one token across restarts.", err=True)
    if child:
        serving.end_with_parent()
    serving.serve(listener, token, judges)


def _put_apps_last() -> None:
    """Here `metrics` must be ours, but `datasets` Hugging Face's, which ragas imports."""
    others = [entry for entry in sys.path if Path(entry).resolve() != APPS_DIR]
    sys.path[:] = [str(APPS_DIR), *others]
    import_module("metrics")
    sys.path[:] = [*others, str(APPS_DIR)]
