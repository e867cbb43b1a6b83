"""Waits for a server's scores, and reports them as a local run would."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn
from xml.etree import ElementTree

import click

from evalsite.cli.common import write_output
from evalsite.cli.playing import COULD_NOT_TELL, conclude, progress_bar
from evalsite.cli.server_options import ServerOptions
from evalsite.client import Client, Run, ServerUnavailable, WaitTimeout
from evalsite.core.summary import Summary
from evalsite.core.terminal import summary_text

JUNIT_COUNTS = ("tests", "failures", "errors", "skipped")


@contextmanager
def connected(options: ServerOptions) -> Iterator[Client]:
    """A server that is away says nothing about the suite, so that is neither failure nor misuse."""
    try:
        with Client(options.server, options.api_key, project=options.project) as client:
            yield client
    except (ServerUnavailable, WaitTimeout) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(COULD_NOT_TELL)
    except KeyboardInterrupt:
        click.echo("Interrupted. The server keeps what it has received.", err=True)
        sys.exit(COULD_NOT_TELL)


def gate(
    client: Client,
    run_ids: list[str],
    wait: float,
    *,
    as_json: bool,
    junit: Path | None,
    markdown: Path | None,
) -> NoReturn:
    summaries = [scored(client, run_id, wait) for run_id in run_ids]
    write_reports(client, run_ids, junit=junit, markdown=markdown)
    for summary in () if as_json else summaries:
        click.echo(summary_text(summary) + "\n")
    conclude(summaries, as_json=as_json)


def write_reports(
    client: Client, run_ids: list[str], *, junit: Path | None, markdown: Path | None
) -> None:
    if junit:
        documents = [b"".join(client.export(each, "junit")) for each in run_ids]
        write_output(junit, [_one_junit(documents)])
    if markdown:
        documents = [b"".join(client.export(each, "markdown")) for each in run_ids]
        write_output(markdown, [b"\n".join(documents)])


def scored(client: Client, run_id: str, wait: float) -> Summary:
    with progress_bar(client.run(run_id)["progress"]["total"], label="Scoring") as bar:

        def advance(run: Run) -> None:
            bar.update(max(0, run["progress"]["finished"] - bar.pos))

        return Summary.from_json(client.wait(run_id, timeout=wait, on_progress=advance))


def _one_junit(documents: list[bytes]) -> bytes:
    if len(documents) == 1:
        return documents[0]
    whole, *others = map(ElementTree.fromstring, documents)
    for other in others:
        whole.extend(other)
        for name in JUNIT_COUNTS:
            whole.set(name, str(int(whole.attrib[name]) + int(other.attrib[name])))
    return ElementTree.tostring(whole, encoding="UTF-8", xml_declaration=True)
