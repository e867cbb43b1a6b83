from pathlib import Path
from typing import Any, NoReturn

import click

from evalsite.cli import playing, server_options
from evalsite.cli.common import local_actor, open_project
from evalsite.cli.server_options import ServerOptions


@click.command("score")
@click.argument("answers", type=click.Path(path_type=Path))
@click.option(
    "--suite",
    "suite_reference",
    required=True,
    metavar="FILE",
    help="A suite file, or a stored suite's name.",
)
@playing.name_option
@click.option(
    "--target", "answered_by", default="", metavar="NAME", help="Who answered.  [default: imported]"
)
@click.option("--answer-column", default="", metavar="NAME", help="[default: answer]")
@click.option("--only-answered", is_flag=True, help="Leave out cases that have no answer.")
@click.option("--encoding", metavar="E", help="[default: utf-8]")
@click.option("--delimiter", metavar="C", help="[default: detected]")
@click.option("--sheet", metavar="NAME", help="Of a workbook.  [default: the first]")
@click.option("--columns", metavar="A,B", help="Names for a table that has no header.")
@playing.baseline_option()
@playing.margin_option
@playing.budget_option
@playing.overwrite_option
@server_options.connecting
@playing.report_options
def command(
    answers: Path, suite_reference: str, overwrite: bool, project_name: str, **options: Any
) -> None:
    """Score answers that were made elsewhere, as a run of a suite. No target is called.

    ANSWERS is a CSV, XLSX or JSON Lines file. A row has an `answer` or a conversation's
    `messages`, and the name of its `case` or the fields that the suite asks with.

    Exit codes are those of `evalsite run`.
    """
    reports = {name: options.pop(name) for name in ("as_json", "junit", "markdown")}
    server = ServerOptions.take(options)
    options["target"] = options.pop("answered_by")
    if server:
        _score_on_server(server, answers, suite_reference, overwrite, options, reports)
    is_file = playing.names_a_file(suite_reference)
    with playing.quick_start():
        project = open_project(project_name, create=is_file)
        from datasets.reading import ReadOptions, open_rows
        from runs.uploads.answers.importing import AnswerOptions, import_answers
        from suites.services import find_suite
        from suites.services.freezing import pinned

    if is_file:
        suite = playing.load_suite(project, Path(suite_reference), overwrite=overwrite, plays=False)
    else:
        suite = pinned(find_suite(project, suite_reference))
    how = ReadOptions(**{name: options.pop(name) for name in ReadOptions.__struct_fields__})
    with open_rows(answers, how) as source:
        wanted = AnswerOptions(**options)
        run, notes = import_answers(suite, source, wanted, actor=local_actor(), local=True)
    click.echo("\n".join(notes), err=True)
    playing.report([playing.play(run)], **reports)


def _score_on_server(
    server: ServerOptions,
    answers: Path,
    suite: str,
    overwrite: bool,
    options: Any,
    reports: dict[str, Any],
) -> NoReturn:
    from evalsite.cli.remote.gate import connected, gate
    from evalsite.cli.remote.upload import SentSuite

    with connected(server) as client:
        if playing.names_a_file(suite):
            sent = SentSuite.of_file(Path(suite))
            fields = sent.fields | options | {"overwrite": overwrite}
            run = client.send_file(
                "uploads/answers", answers, fields, suite=sent.file, **sent.files
            )
        else:
            run = client.import_answers(suite, answers, **options)
        click.echo("\n".join([*run["notes"], run["url"]]), err=True)
        gate(client, [run["id"]], server.wait, **reports)
