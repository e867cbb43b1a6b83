import shlex
from contextlib import ExitStack
from pathlib import Path

import click

from evalsite import examples
from evalsite.cli.common import write_output
from evalsite.errors import Conflict

# Each is a folder of `evalsite.examples`, with what to do once it is written.
NEXT_STEPS = {
    "starter": "Put your model's address in {suite}, then: evalsite run {suite}",
    "migration": "Put your two models in {suite}, then follow docs/guides/model-migration.md.",
    "rag": "Start the service in app.py, then follow docs/guides/rag-pipeline.md.",
    "agent": "Start the agent in shop.py, then follow docs/guides/agent-in-the-browser.md.",
}


@click.command("init")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option(
    "--example",
    type=click.Choice(list(NEXT_STEPS), case_sensitive=False),
    default="starter",
    show_default=True,
    help="The files of one of the manual's guides.",
)
def command(folder: Path, example: str) -> None:
    """Write a starter suite file and its dataset, or another example."""
    source = examples.FOLDER / example
    copies = {
        folder / file.relative_to(source): file
        for file in sorted(source.rglob("*"))
        if file.is_file() and file.suffix != ".pyc"
    }
    if taken := [str(copy) for copy in copies if copy.exists()]:
        raise Conflict(f"{' and '.join(taken)} would be overwritten. Name another folder.")
    with ExitStack() as written:  # all or none, so that a second try finds nothing in its way
        for copy, file in copies.items():
            write_output(copy, [file.read_bytes()])
            written.callback(copy.unlink)
        written.pop_all()
    for copy in copies:
        click.echo(f"Wrote {copy}")
    click.echo(NEXT_STEPS[example].format(suite=shlex.quote(str(folder / "suite.yaml"))))
