from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalsite.cli import playing, server_options
from evalsite.cli.common import local_actor, open_project

if TYPE_CHECKING:
    from runs.models import Run


@click.command("run")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--suite", "names", metavar="NAME", multiple=True, help="Run a stored suite.")
@playing.name_option
@playing.repeats_option
@playing.concurrency_option
@playing.baseline_option(files=True)
@playing.margin_option
@playing.until_decided_option
@playing.race_option
@playing.selection_options
@playing.budget_option
@playing.cache_option
@playing.overwrite_option
@server_options.connecting_and_playing
@playing.report_options
def command(
    files: tuple[Path, ...],
    names: tuple[str, ...],
    baseline: str | None,
    overwrite: bool,
    project_name: str,
    as_json: bool,
    junit: Path | None,
    markdown: Path | None,
    **options: Any,
) -> None:
    """Run suites and print their summaries.

    Exits with 0 if they passed, 1 if one failed, 2 on bad input, and 3 if it could not tell.
    """
    if not files and not names:
        raise click.UsageError("Name a suite file, or a stored suite with --suite.")
    if server := server_options.ServerOptions.take(options):
        from evalsite.cli.remote.running import run_on_server

        options |= {"baseline": baseline, "overwrite": overwrite}
        run_on_server(
            server, files, names, options, as_json=as_json, junit=junit, markdown=markdown
        )
    with playing.quick_start():
        project = open_project(project_name, create=bool(files))
        playing.load_http_client_meanwhile()
        from django.db import transaction

        from runs.engine import local  # noqa: F401  (imported here, while that is cheap)
        from runs.services import RunOptions
        from suites.services import find_suite
        from suites.services.freezing import pinned

    stored = [pinned(find_suite(project, name)) for name in names]
    # All or none, so that a mistake in the last suite costs no call. And no other command can
    # take a suite's cases away before its run has pinned them.
    with transaction.atomic():
        suites = [playing.load_suite(project, file, overwrite=overwrite) for file in files]
        planned = playing.create_runs(suites + stored, RunOptions(**options), baseline)
    playing.report(_play_all(planned), as_json=as_json, junit=junit, markdown=markdown)


def _play_all(planned: list["Run"]) -> list["Run"]:
    from runs.models import Run
    from runs.services import cancel_run

    runs: list[Run] = []
    for run in planned:
        interrupted = any(each.stop_reason == Run.StopReason.INTERRUPTED for each in runs)
        runs.append(cancel_run(run, actor=local_actor()) if interrupted else playing.play(run))
    return runs
