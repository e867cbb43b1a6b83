from pathlib import Path

import click

from evalsite.cli.common import json_option, print_json
from evalsite.startup import connect, set_up


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Drop all that the database holds now.")
@json_option
def command(file: Path, replace: bool, as_json: bool) -> None:
    """Read a backup into SQLite or PostgreSQL. Stop the server and the workers first."""
    set_up(server=True)
    connect()
    from evalsite.operations.doctor import unreadable_credentials
    from evalsite.operations.restore import restore_backup

    manifest = restore_backup(file, replace=replace)
    if locked := unreadable_credentials():
        click.echo(
            f"Warning: the keys of {', '.join(locked)} can't be read until EVALSITE_ENCRYPTION_KEY "
            "holds the old installation's key, which may be in its `encryption.key` file.",
            err=True,
        )
    if as_json:
        print_json({"rows": manifest.rows, "files": manifest.files, "locked_targets": locked})
    else:
        click.echo(f"Restored {manifest.rows:,} rows and {manifest.files:,} files.")
