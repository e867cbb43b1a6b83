"""`evalsite run --server`: plays a server's suites here, and has the server score them."""

import asyncio
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import click

from evalsite.cli.common import tell
from evalsite.cli.playing import progress_bar
from evalsite.cli.remote.gate import connected, gate
from evalsite.cli.remote.grants import Grants
from evalsite.cli.remote.playing import RemoteRun
from evalsite.cli.remote.upload import SentSuite, Upload
from evalsite.cli.server_options import ServerOptions
from evalsite.client import ApiError, Client, ServerUnavailable
from evalsite.core.checks.references import lookalikes
from evalsite.core.spec import Definition
from evalsite.core.wording import count
from evalsite.errors import EvalsiteError, InvalidInput

# The server ends an upload that it has not heard of for ten minutes.
KEEP_ALIVE_S = 60
INTERRUPTED = ("interrupted", "The pipeline was interrupted.")
CLOSED = 409


def run_on_server(
    server: ServerOptions,
    files: tuple[Path, ...],
    names: tuple[str, ...],
    options: dict[str, Any],
    **reports: Any,
) -> NoReturn:
    if options.pop("until_decided") | options.pop("race") | options.pop("use_cache"):
        raise click.UsageError("--until-decided, --race and --cache can't be used with --server.")
    if Path(options["baseline"] or "").suffix.lower() == ".jsonl":
        raise click.UsageError("With --server, a baseline is one of the server's runs, not a file.")
    with connected(server) as client:
        uploads = play_on_server(client, server, map(SentSuite.of_file, files), names, options)
        gate(client, [each.id for each in uploads], server.wait, **reports)


def play_on_server(
    client: Client,
    server: ServerOptions,
    files: Iterable[SentSuite],
    names: Iterable[str],
    options: dict[str, Any],
) -> list[Upload]:
    """Returns once the server has every reply, and scores them."""
    grants = Grants(server)
    options = options | {"case_names": list(options["case_names"]), "target_url": server.target_url}
    if len(only := options.pop("only")) > 1:
        raise InvalidInput("With a server, name one target.")
    options["target"] = only[0] if only else None
    runs = _plan_all(_open_each(client, files, names, options), options["budget"], grants)
    asyncio.run(_play_all(runs))
    return [each.upload for each in runs]


def _open_each(
    client: Client, files: Iterable[SentSuite], names: Iterable[str], options: dict[str, Any]
) -> Iterator[Upload]:
    """A file is sent and frozen in one request, so no other pipeline's can come in between."""
    overwrite = options.pop("overwrite")
    for sent in files:
        fields = sent.fields | options | {"overwrite": overwrite}
        opened = client.send_file("uploads/file", sent.file, fields, **sent.files)
        yield Upload(client, opened, sent.functions)
    for name in names:
        path = f"suites/{client.suite(name)['id']}/uploads"
        yield Upload(client, client.request("POST", path, options), {})


def _plan_all(opening: Iterator[Upload], budget: float | None, grants: Grants) -> list[RemoteRun]:
    """All or none, so that a mistake in the last suite costs no call and leaves no run."""
    uploads: list[Upload] = []
    plans: list[RemoteRun] = []
    try:
        for upload in opening:
            uploads.append(upload)
            snapshot = upload.snapshot()
            if any(each.snapshot.name == snapshot.name for each in plans):
                raise InvalidInput("A suite is named twice.")
            sent = [each for target in snapshot.targets for each in snapshot.requests_of(target)]
            found = lookalikes(Definition(requests=sent), [each.name for each in snapshot.fields])
            tell("Warning", list(dict.fromkeys(each.message for each in found)))
            plans.append(RemoteRun(upload, snapshot, grants.endpoints(snapshot), budget))
    except BaseException:
        for upload in uploads:
            with suppress(EvalsiteError):
                upload.discard()
        raise
    return plans


async def _play_all(plans: list[RemoteRun]) -> None:
    loop = asyncio.get_running_loop()

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        for each in plans:
            loop.call_soon_threadsafe(each.stop, *INTERRUPTED)

    before = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    keeping_alive = asyncio.create_task(_keep_alive([each.upload for each in plans]))
    try:
        for run in plans:
            await _play(run)
    finally:
        keeping_alive.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)


async def _play(run: RemoteRun) -> None:
    upload, total = run.upload, run.upload.trials_total
    click.echo(
        f"Run {upload.id[:8]} of {run.snapshot.name}: {count(total, 'trial')} to go", err=True
    )
    click.echo(upload.url, err=True)
    try:
        with progress_bar(total) as bar:
            await run.play(bar.update)
    except ExceptionGroup as errors:
        error = errors.exceptions[0]
        if not isinstance(error, ApiError):
            raise error from None
        if error.status != CLOSED:  # else it was cancelled on the server, as its summary will say
            raise ServerUnavailable(f"The server stopped taking replies: {error}") from None
    await asyncio.to_thread(upload.finish, *run.stopped_by or ())


async def _keep_alive(uploads: list[Upload]) -> None:
    while True:
        await asyncio.sleep(KEEP_ALIVE_S)
        for upload in uploads:
            with suppress(EvalsiteError):  # whoever sends its trials will meet it too
                if upload.is_open:
                    await asyncio.to_thread(upload.send, [])
