"""What `run`, `resume`, `retry` and `rescore` share: playing a run here, and reporting it."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from evalsite.cli import COULD_NOT_TELL
from evalsite.cli.common import (
    FILLED,
    json_option,
    local_actor,
    print_json,
    project_option,
    tell,
    write_output,
)
from evalsite.errors import InvalidInput

if TYPE_CHECKING:
    from evalsite.accounts.models import Project
    from evalsite.core.summary import CorrectedScore, Summary
    from runs.engine.store import Progress
    from runs.models import Run
    from runs.results.baselines import Baseline
    from runs.services import RunOptions
    from suites.models import Suite

Command = TypeVar("Command", bound=Callable[..., Any])

# From the mildest: an open question is graver than a pass, and a failure than an open question.
GRAVITY = (0, 3, 1)


class _OutputFile(click.Path):
    """Refuses a path in a missing folder at once, not after the run has been paid for."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(str(super().convert(value, param, ctx)))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            self.fail(f"The folder {path.parent} can't be made: {error.strerror}.", param, ctx)
        return path


budget_option = click.option(
    "--budget", type=float, metavar="USD", help="Stop once the run has cost this much in all."
)
repeats_option = click.option(
    "--repeats", type=int, metavar="N", help="Play each case this many times."
)
concurrency_option = click.option(
    "--concurrency", type=int, metavar="N", help="Trials under way at once."
)
name_option = click.option("--name", default="", help="A name for the run, such as a commit.")
margin_option = click.option(
    "--margin",
    type=float,
    metavar="M",
    help="Ask whether the candidate is at most this much worse; 0.02 is two points.",
)
until_decided_option = click.option(
    "--until-decided", is_flag=True, help="Stop once the comparison is settled."
)
race_option = click.option(
    "--race", is_flag=True, help="Stop playing each target or variant that is shown to be worse."
)
cache_option = click.option(
    "--cache", "use_cache", is_flag=True, help="Reuse replies to identical requests."
)
markdown_option = click.option(
    "--markdown", type=_OutputFile(), help="Also write a summary for a pull request."
)
overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace a suite that was edited in the pages, or that is on the --server.",
)


def selection_options(command: Command) -> Command:
    """The command gets `limit`, `case_names` and `only`."""
    for option in (
        click.option(
            "--target",
            "only",
            type=FILLED,
            metavar="NAME",
            multiple=True,
            help="Play only this target, variant or target/variant. May be repeated.",
        ),
        click.option(
            "--case",
            "case_names",
            type=FILLED,
            metavar="NAME",
            multiple=True,
            help="Play only this case. May be repeated.",
        ),
        click.option(
            "--limit",
            type=click.IntRange(1),
            metavar="N",
            help="Play a sample of N cases: always the same ones.",
        ),
    ):
        command = option(command)
    return command


def baseline_option(*, files: bool = False) -> Callable[[Command], Command]:
    ways = "`latest`, `pinned` or an exported file" if files else "`latest` or `pinned`"
    text = f"Compare with a run: its id or name, {ways}; or RUN:TARGET."
    return click.option("--baseline", type=FILLED, metavar="RUN", help=text)


def report_options(command: Command) -> Command:
    """The command gets `project_name`, and the keyword arguments of `report`."""
    junit = click.option("--junit", type=_OutputFile(), help="Also write JUnit XML to this file.")
    return junit(markdown_option(project_option(json_option(command))))


@contextmanager
def quick_start() -> Iterator[None]:
    """Imports make objects that live for ever, so looking for garbage among them is waste."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


def load_http_client_meanwhile() -> None:
    """Importing aiohttp reads the system's certificates twice, which needs no interpreter."""
    threading.Thread(target=import_module, args=["aiohttp"], name="import").start()


def names_a_file(reference: str) -> bool:
    return reference.lower().endswith((".yaml", ".yml", ".json")) or Path(reference).is_file()


def load_suite(project: "Project", path: Path, *, overwrite: bool, plays: bool = True) -> "Suite":
    """The file's suite, stored and pinned: another file of its name may be stored right after."""
    from django.db import transaction

    from suites.services import load_suite_file
    from suites.services.freezing import pin

    with transaction.atomic():
        suite, warnings = load_suite_file(
            project, path, actor=local_actor(), overwrite=overwrite, plays=plays
        )
        pin(suite)
    tell("Warning", warnings)
    return suite


def create_runs(suites: list["Suite"], options: "RunOptions", reference: str | None) -> list["Run"]:
    """Call it in the transaction that stored the suites."""
    if options.needs_baseline:
        reference = reference or "pinned"
    if len({suite.pk for suite in suites}) < len(suites):
        raise InvalidInput("Two of these suites have the same name. Give each its own `name`.")
    return [
        _create(suite, options, _baseline(suite, reference, options) if reference else None)
        for suite in suites
    ]


def _baseline(suite: "Suite", reference: str, options: "RunOptions") -> "Baseline":
    from runs.results.baselines import resolve_baseline
    from runs.services.creating import column_names

    baseline = resolve_baseline(suite.project, reference, suite=suite, allow_files=True)
    baseline.check(column_names(suite, options), options.margin)
    if baseline.file and options.until_decided:
        raise InvalidInput("--until-decided needs a stored run as its baseline, not a file.")
    return baseline


def _create(suite: "Suite", options: "RunOptions", baseline: "Baseline | None") -> "Run":
    from runs.services import create_run

    if baseline and baseline.run:
        options = replace(options, baseline=baseline.run, baseline_target=baseline.target or "")
    run = create_run(suite, options, actor=local_actor())
    if baseline and baseline.file:
        from runs.results.baselines import keep_baseline_file

        keep_baseline_file(run, baseline.file, baseline.target)
    return run


def play(run: "Run") -> "Run":
    """Play the run in this process, with a progress bar if someone is watching."""
    from evalsite.core.wording import count
    from runs.engine.database import DatabaseAway
    from runs.engine.local import play_here

    if not run.is_active:
        return run
    left = run.trials_to_go
    click.echo(f"Run {run.short_id} of {run.frozen.name}: {count(left, 'trial')} to go", err=True)
    with progress_bar(left, item_show_func=_errors_so_far) as bar:

        def advance(progress: "Progress") -> None:
            bar.update(max(0, progress.finished - run.trials_finished - bar.pos), progress)

        try:
            return play_here(run, advance)
        except DatabaseAway as error:
            click.echo(f"Error: {error}", err=True)
            click.echo(
                f"What was stored is kept: `evalsite resume {run.short_id}` goes on.", err=True
            )
            sys.exit(COULD_NOT_TELL)


def progress_bar(length: int, **options: Any) -> Any:
    hidden = not sys.stderr.isatty()
    style: Any = {"show_pos": True, "fill_char": "━", "empty_char": " "}
    return click.progressbar(length=length, file=sys.stderr, hidden=hidden, **style, **options)


def _errors_so_far(progress: "Progress | None") -> str | None:
    return f"{progress.errored:,} with errors" if progress and progress.errored else None


def report(
    runs: list["Run"], *, as_json: bool, junit: Path | None, markdown: Path | None
) -> NoReturn:
    """Print the summaries, write the files that were asked for, and exit by the verdicts."""
    summaries = write_reports(runs, junit=junit, markdown=markdown)
    if not as_json:
        for run, summary in zip(runs, summaries, strict=True):
            print_readable(run, summary)
    conclude(summaries, as_json=as_json)


def write_reports(
    runs: list["Run"], *, junit: Path | None, markdown: Path | None
) -> list["Summary"]:
    from runs.engine.database import patiently
    from runs.results.summaries import summary_of

    summaries = patiently(lambda: [summary_of(run) for run in runs])
    if junit:
        from runs.results.exports.junit import stream

        patiently(lambda: write_output(junit, stream(*runs)))
    if markdown:
        from runs.results.exports.markdown import markdown_summary

        write_output(markdown, ["\n".join(map(markdown_summary, summaries))])
    return summaries


def conclude(summaries: list["Summary"], *, as_json: bool) -> NoReturn:
    """Print the JSON if it is wanted, and exit with the gravest code."""
    if as_json:
        print_json(summaries[0] if len(summaries) == 1 else summaries)
        for message in filter(None, (each.stop_message for each in summaries)):
            click.echo(message, err=True)
    if any(each.verdict == "incomplete" for each in summaries):
        sys.exit(COULD_NOT_TELL)
    sys.exit(max((each.exit_code for each in summaries), key=GRAVITY.index))


def print_readable(run: "Run", summary: "Summary") -> None:
    from evalsite.core.terminal import summary_text
    from runs.engine.database import patiently

    click.echo(summary_text(summary, patiently(lambda: corrected_scores_of(run))) + "\n")


def corrected_scores_of(run: "Run") -> list["CorrectedScore"]:
    from runs.review.models import ReviewQueue

    if not ReviewQueue.objects.filter(project=run.project_id).exists():
        return []
    from runs.review.corrected import corrected_scores  # most runs never need it

    return corrected_scores(run)
