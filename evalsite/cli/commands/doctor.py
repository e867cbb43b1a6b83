import sys

import click

from evalsite.cli.common import json_option, print_json
from evalsite.startup import set_up

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command("doctor")
@json_option
def command(as_json: bool) -> None:
    """Check the database, workers, files, keys and settings. Exits with 1 if a check fails."""
    set_up(server=True)
    from evalsite.operations.doctor import examine

    findings = list(examine())
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for check, state, detail in findings:
            click.echo(f"{click.style(f'{state:8}', fg=COLOURS[state])} {check:15} {detail}")
    sys.exit(int(any(finding.state == "failed" for finding in findings)))
