from pathlib import Path

import click

from evalsite.cli.common import json_option, print_json
from evalsite.startup import start


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@json_option
def command(file: Path, as_json: bool) -> None:
    """Write every project, user, run and uploaded file to one ZIP. Runs may go on meanwhile."""
    start(server=True)
    from evalsite.operations.backup import write_backup

    manifest = write_backup(file)
    if as_json:
        print_json({"file": file, "rows": manifest.rows, "files": manifest.files})
    else:
        click.echo(f"Wrote {file}: {manifest.rows:,} rows and {manifest.files:,} files.")
        click.echo("It does not hold the key that encrypts targets' credentials: keep that apart.")
