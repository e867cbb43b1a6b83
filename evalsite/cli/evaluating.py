"""The process that `evalsite.evaluate` starts. It does what `evalsite run` does, and calls back
for the caller's functions."""

import os
import queue
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click
from msgspec import Struct

from evalsite.cli import explained, playing
from evalsite.cli.common import local_actor, open_project, tell
from evalsite.cli.server_options import ServerOptions
from evalsite.core.functions import hosts
from evalsite.core.functions.channel import Channel, Message, parent
from evalsite.errors import EvalsiteError, InvalidInput, NotFound, Problem

if TYPE_CHECKING:
    from evalsite.accounts.models import Project
    from evalsite.core.documents.source import SuiteFile
    from runs.models import Run
    from suites.models import Suite

_OF_A_FILE = ("encoding", "delimiter", "sheet", "header", "fields")


class Options(Struct, kw_only=True):
    run_name: str = ""
    baseline: str | None = None
    margin: float | None = None
    until_decided: bool = False
    race: bool = False
    limit: int | None = None
    case: str | list[str] = []
    only: str | list[str] = []
    budget: float | None = None
    cache: bool = False
    overwrite: bool = False
    resume: str | None = None
    retry: str | None = None
    rescore: str | None = None
    junit: str | None = None
    markdown: str | None = None
    project: str | None = None
    server: str | None = None
    api_key: str | None = None
    wait: float = 3600
    target_url: str | None = None
    target_key_env: str | None = None
    target_secret_env: list[str] | None = None
    allow_env: list[str] | None = None
    allow_command: list[str] | None = None

    @property
    def selection(self) -> dict[str, Any]:
        names = {"case_names": self.case, "only": self.only}
        listed = {key: [each] if isinstance(each, str) else each for key, each in names.items()}
        return {"limit": self.limit, **listed}

    @property
    def files(self) -> dict[str, Path | None]:
        paths = {"junit": self.junit, "markdown": self.markdown}
        for path in filter(None, paths.values()):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        return {key: Path(path) if path else None for key, path in paths.items()}


def evaluate(job: Message) -> Message:
    with playing.quick_start():
        from evalsite.core.documents.shape import convert_document

        options = convert_document(job["options"], Options)
        project = None
        if not options.server:
            name = options.project or os.environ.get("EVALSITE_PROJECT") or "default"
            project = open_project(name, create=True)
            from runs.engine import local  # noqa: F401  (imported here, while that is cheap)
    file = Path(job["file"]) if job["file"] else None
    source, folder = _source(file, job["document"]), file.parent if file else Path.cwd()
    return _here(project, source, folder, options) if project else _there(source, folder, options)


def _source(file: Path | None, changes: dict[str, Any]) -> "SuiteFile":
    from evalsite.core.documents.parsing import merged
    from evalsite.core.documents.source import SuiteFile, read_source

    source = read_source(file) if file else SuiteFile({})
    if not isinstance(written := source.document, dict):
        return source
    for key in ("score", "run"):
        if isinstance(written.get(key), dict) and isinstance(changes.get(key), dict):
            changes[key] = written[key] | changes[key]
    if changes.keys() & {"cases", "dataset"}:
        written = {key: value for key, value in written.items() if key not in _OF_A_FILE}
    source.document = merged(written, changes)
    kept = source.document.keys() - changes.keys()
    source.spellings = {at: text for at, text in source.spellings.items() if at[0] in kept}
    return source


def _here(project: "Project", source: "SuiteFile", folder: Path, options: Options) -> Message:
    from django.conf import settings

    from evalsite.core.terminal import summary_text

    for each in fields(ServerOptions):
        if each.name not in ("wait", "project") and getattr(options, each.name, None):
            raise InvalidInput(Problem("This needs `server`.", (each.name,)))
    ways = [name for name in ("resume", "retry", "rescore") if getattr(options, name)]
    if len(ways) > 1:
        raise InvalidInput(Problem(f"This can't be used with `{ways[0]}`.", (ways[1],)))
    files = options.files
    earlier = options.resume or options.retry
    run = playing.play((_reopen if earlier else _create)(project, source, folder, options))
    (summary,) = playing.write_reports([run], **files)
    origin = settings.PUBLIC_URL or f"http://127.0.0.1:{os.environ.get('EVALSITE_PORT', 8080)}"
    return {
        "summary": summary.as_json(),
        "text": click.unstyle(summary_text(summary, playing.corrected_scores_of(run))),
        "url": f"{origin}/p/{quote(project.name)}/runs/{run.id}/",
        "project": project.name,
    }


def _create(project: "Project", source: "SuiteFile", folder: Path, options: Options) -> "Run":
    from django.db import transaction

    from runs.models import Run
    from runs.services import RunOptions, rescore_run
    from suites.services.freezing import pin
    from suites.services.saving import follow_source, read_beside

    wanted = RunOptions(
        name=options.run_name,
        margin=options.margin,
        until_decided=options.until_decided,
        budget=options.budget,
        use_cache=options.cache,
        race=options.race,
        **options.selection,
    )
    read_beside(source, folder)
    with transaction.atomic():
        suite, warnings = follow_source(
            project, source, actor=local_actor(), overwrite=options.overwrite, folder=folder
        )
        tell("Warning", warnings)
        pin(suite)
        if not options.rescore:
            with _about("baseline", NotFound):
                baseline = _baseline(options, suite.runs.filter(Run.WHOLE).exists)
                return playing.create_runs([suite], wanted, baseline)[0]
    with _about("rescore", EvalsiteError):
        earlier = _run_of(suite, options.rescore)
        wanted = RunOptions(name=options.run_name, budget=options.budget)
        return rescore_run(earlier, suite, wanted, actor=local_actor(), local=True)


def _baseline(options: Options, has_run: Callable[[], bool]) -> str | None:
    """A test that compares with its last run must be able to run a first time. One that asks
    about a margin can't be answered then."""
    is_gated = (options.margin is not None and not options.race) or options.until_decided
    if options.baseline == "latest" and not is_gated and not has_run():
        tell("Warning", ["This is the suite's first run, so there is nothing to compare it with."])
        return None
    return options.baseline


def _reopen(project: "Project", source: "SuiteFile", folder: Path, options: Options) -> "Run":
    """The run keeps its frozen suite. Only its functions are this call's."""
    from runs.services import resume_run, retry_run
    from suites.services import find_suite

    argument, reopen = ("resume", resume_run) if options.resume else ("retry", retry_run)
    with _about(argument, EvalsiteError):
        suite = find_suite(project, str(source.document.get("name")))
        run = _run_of(suite, getattr(options, argument))
        return reopen(run, actor=local_actor(), budget=options.budget, local=True)


def _run_of(suite: "Suite", reference: str) -> "Run":
    from runs.results.references import resolve_run

    run = resolve_run(suite.project, reference, suite=suite)
    if run.suite != suite:
        raise InvalidInput(f"Run {run.short_id} is of the suite '{run.suite}', not of '{suite}'.")
    return run


@contextmanager
def _about(argument: str, kind: type[EvalsiteError]) -> Iterator[None]:
    """Gives the argument's name to such errors as name no place."""
    try:
        yield
    except kind as error:
        problems = getattr(error, "problems", None) or [Problem(str(error))]
        raise InvalidInput(*(replace(p, path=p.path or (argument,)) for p in problems)) from None


def _there(source: "SuiteFile", folder: Path, options: Options) -> Message:
    from evalsite.cli.remote.gate import scored, write_reports
    from evalsite.cli.remote.running import play_on_server
    from evalsite.cli.remote.upload import SentSuite
    from evalsite.client import Client
    from evalsite.core.terminal import summary_text

    for name in ("resume", "retry", "rescore", "until_decided", "race", "cache"):
        if getattr(options, name):
            raise InvalidInput(Problem("This can't be used with `server`.", (name,)))
    given = {each.name: getattr(options, each.name, None) for each in fields(ServerOptions)}
    lists = {name: tuple(given[name] or ()) for name in given if name.startswith("allow_")}
    lists["target_secret_env"] = tuple(given["target_secret_env"] or ())
    server, files = ServerOptions(**given | lists), options.files  # type: ignore[arg-type]
    with (
        Client(server.server, server.api_key, project=server.project) as client,
        TemporaryDirectory() as scratch,
    ):
        sent = SentSuite.of_document(source, folder, Path(scratch))
        baseline = _baseline(options, lambda: _has_run(client, str(source.document.get("name"))))
        wanted = {"name": options.run_name, "baseline": baseline, "margin": options.margin}
        wanted |= {"budget": options.budget, "overwrite": options.overwrite} | options.selection
        (upload,) = play_on_server(client, server, [sent], (), wanted)
        summary = scored(client, upload.id, server.wait)
        write_reports(client, [upload.id], **files)
    text = click.unstyle(summary_text(summary))
    return {"summary": summary.as_json(), "text": text, "url": upload.url}


def _has_run(client: Any, suite: str) -> bool:
    from evalsite.client import ApiError

    with suppress(ApiError):  # The upload meets it too, unless the suite is just new.
        return any(not run["partial"] for run in client.runs(suite))
    return False


def main() -> None:
    jobs: queue.SimpleQueue[Message] = queue.SimpleQueue()
    interruptible = [True]

    def interrupt() -> None:
        """Once, since a second signal would end the process before it has stored its results."""
        with suppress(IndexError):
            interruptible.pop()
            os.kill(os.getpid(), signal.SIGINT)

    def take(request: Message) -> None:
        if request["do"] == "evaluate":
            jobs.put(request)
        elif request["do"] == "interrupt":
            interrupt()
        else:
            hosts.serve_request(request)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # the caller may have it ignored
    channel = Channel(parent(), take, interrupt)
    hosts.use_caller(channel)
    with suppress(KeyboardInterrupt):
        channel.listen()
        job = jobs.get()
        try:
            reply = evaluate(job)
        except InvalidInput as error:
            reply = {"problems": [asdict(each) for each in error.problems]}
        except Exception as error:
            reply = {"failure": explained(error)[0].removeprefix("Error: ")}
        interruptible.clear()
        channel.reply(job, reply)


if __name__ == "__main__":
    main()
