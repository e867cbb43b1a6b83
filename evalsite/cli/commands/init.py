import shlex
import shutil
from pathlib import Path

import click

from evalsite import examples
from evalsite.errors import Conflict, InvalidInput


@click.command("init")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def command(folder: Path) -> None:
    """Write a starter suite file and its dataset."""
    files = sorted((examples.FOLDER / "starter").iterdir())
    if taken := [str(folder / file.name) for file in files if (folder / file.name).exists()]:
        raise Conflict(f"{' and '.join(taken)} would be overwritten. Name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, folder / file.name)
            click.echo(f"Wrote {folder / file.name}")
    except OSError as error:
        raise InvalidInput(f"{error.filename} can't be written: {error.strerror}.") from None
    suite = shlex.quote(str(folder / "suite.yaml"))
    click.echo(f"Put your model's address in {suite}, then: evalsite run {suite}")
