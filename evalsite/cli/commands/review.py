"""`evalsite review`: label a sample of answers, check a judge by it, and keep good answers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    output_option,
    print_json,
    project_option,
    write_output,
)

if TYPE_CHECKING:
    from runs.review.answers import Answer
    from runs.review.models import ReviewQueue

queue_argument = click.argument("reference", metavar="QUEUE")
repeat_option = click.option(
    "--repeat", type=click.IntRange(0), default=0, help="Which repeat's answer, from 0."
)


@click.group("review")
def command() -> None:
    """Label a sample of answers, and check a judge against the labels.

    QUEUE is a queue's id, the start of that, or `latest`.
    """


@command.command()
@click.argument("reference", metavar="RUN[:TARGET]")
@click.option("--metric", "output", default="", help="Or metric::output.  [default: first judged]")
@click.option("--size", type=int, default=100, show_default=True, help="How many answers to draw.")
@click.option("--seed", type=int, default=0, help="Another seed draws other cases.")
@click.option("--pass-mark", type=float, help="[default: 1 for pass/fail outputs, else 0.5]")
@click.option("--instructions", default="", help="The question for reviewers.")
@project_option
@json_option
def sample(reference: str, project_name: str, as_json: bool, **options: Any) -> None:
    """Draw a random sample of a run's answers into a queue."""
    project = open_project(project_name)
    from runs.results.references import resolve_run, split_reference
    from runs.review.queues import create_queue

    name, target = split_reference(reference, project)
    queue = create_queue(resolve_run(project, name), target=target, actor=local_actor(), **options)
    _show([queue], as_json, one=True)
    click.echo(
        f"Label it in the pages, or with `evalsite review label {queue.short_id}`.", err=True
    )


@command.command()
@queue_argument
@click.option("--size", type=int, help="Draw more answers, up to this many.")
@click.option("--pass-mark", type=float, help="The judge passes an answer with this score or more.")
@click.option("--instructions", help="The question for reviewers.")
@project_option
@json_option
def edit(reference: str, project_name: str, as_json: bool, **options: Any) -> None:
    """Draw more answers into a queue, or change its settings."""
    queue = _queue(project_name, reference)
    from runs.review.queues import update_queue

    changes = {name: value for name, value in options.items() if value is not None}
    _show([update_queue(queue, actor=local_actor(), **changes)], as_json, one=True)


@command.command("list")
@project_option
@json_option
def list_queues(project_name: str, as_json: bool) -> None:
    """Show the queues, newest first."""
    project = open_project(project_name)
    from runs.review.models import ReviewQueue

    queues = list(ReviewQueue.objects.filter(project=project).select_related("run"))
    _show(queues, as_json)
    if not queues and not as_json:
        click.echo("There is no queue yet. Draw one with `evalsite review sample RUN`.")


@command.command()
@queue_argument
@click.option("--reviewer", help="Your name.  [default: your user name]")
@project_option
def label(reference: str, reviewer: str | None, project_name: str) -> None:
    """Label a queue by keyboard, blind to the judge. Each label is saved at once."""
    queue = _queue(project_name, reference)
    from runs.review.answers import find_answer
    from runs.review.judges import judge_of
    from runs.review.labels import give_label, waiting_for
    from runs.review.terminal import printable

    reviewer, judge = reviewer or local_actor(), judge_of(queue)
    while item := waiting_for(queue, reviewer).first():
        answer = find_answer(queue.run, item.trial_number)
        click.secho(printable(f"\nAnswer {item.number}: {item.case_name}"), bold=True)
        given = judge.references(answer.records[-1])
        for name, text in ({"Question": answer.question} | judge.shown(answer) | given).items():
            click.echo(f"{click.style(printable(name), dim=True)}  {printable(text)}")
        verdict, comment = _ask(printable(queue.question), queue.verdicts)
        if verdict is None:
            return
        give_label(item, verdict, reviewer=reviewer, comment=comment, actor=local_actor())
    click.echo(f"\nAll are labelled. See `evalsite review calibration {queue.short_id}`.")


def _ask(question: str, verdicts: tuple[str, ...]) -> tuple[str | None, str]:
    """A verdict, or None to stop; and a comment."""
    words = {each[0]: each for each in (*verdicts, "comment", "quit")}
    keys, comment = click.Choice(list(words), case_sensitive=False), ""
    prompt = f"{question} {', '.join(f'[{key}]{word[1:]}' for key, word in words.items())}"
    while (key := click.prompt(prompt, type=keys, show_choices=False)) == "c":
        comment = click.prompt("Comment", default="", show_default=False)
    return None if key == "q" else words[key], comment


@command.command()
@queue_argument
@click.option("--reveal", is_flag=True, help="Also list disagreements on held-out answers.")
@project_option
@json_option
def calibration(reference: str, reveal: bool, project_name: str, as_json: bool) -> None:
    """Show how far each version of the judge agrees with the labels, and the corrected score."""
    queue = _queue(project_name, reference)
    from runs.review.calibration import calibrate
    from runs.review.terminal import calibration_lines

    report = calibrate(queue, reveal=reveal)
    if as_json:
        print_json(report)
    else:
        click.echo("\n".join(calibration_lines(report)))


@command.command("import")
@queue_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--reviewer", default="", help="For rows that name none.  [default: your user name]")
@click.option("--model-labelled", is_flag=True, help="A model made these labels.")
@click.option("--encoding", help="Such as cp1252 or utf-16.  [default: utf-8]")
@project_option
@json_option
def import_(reference: str, file: Path, project_name: str, as_json: bool, **options: Any) -> None:
    """Import labels from a CSV, XLSX or JSON Lines file with `testCaseName` and `verdict`."""
    queue = _queue(project_name, reference)
    from runs.review.label_import import import_labels
    from runs.review.wording import import_note

    report = import_labels(queue, file, actor=local_actor(), **options)
    if as_json:
        print_json(report)
    else:
        click.echo(import_note(report))


@command.command()
@queue_argument
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["csv", "jsonl"], case_sensitive=False),
    help="[default: by the output's name, else csv]",
)
@click.option("--blank", is_flag=True, help="Leave the labels out, for a further reviewer.")
@output_option
@project_option
def export(
    reference: str, file_format: str | None, blank: bool, output: Path | None, project_name: str
) -> None:
    """Write the labels, with empty rows for the answers that have none."""
    queue = _queue(project_name, reference)
    from runs.review.label_export import export_labels

    by_name = "jsonl" if str(output).lower().endswith((".jsonl", ".ndjson")) else "csv"
    write_output(output, export_labels(queue, file_format or by_name, blank=blank))


@command.command()
@queue_argument
@project_option
def delete(reference: str, project_name: str) -> None:
    """Delete a queue. Its labels are kept, since they belong to the answers."""
    queue = _queue(project_name, reference)
    from runs.review.queues import delete_queue

    name = queue.short_id
    delete_queue(queue, actor=local_actor())
    click.echo(f"Deleted queue {name}.")


@command.command()
@click.argument("reference", metavar="RUN[:TARGET]")
@click.argument("case")
@repeat_option
@click.option("--field", default="", help="[default: the one that a metric holds it against]")
@project_option
@json_option
def accept(field: str, as_json: bool, **which: Any) -> None:
    """Make a run's answer to CASE that case's expected output."""
    answer = _answer(**which)
    from runs.review.to_datasets import accept_answer, described, file_warning

    kept = accept_answer(answer, field=field, actor=local_actor())
    _show_kept(described(*kept, warning=file_warning(answer.run)), "Changed", as_json)


@command.command("add-case")
@click.argument("reference", metavar="RUN[:TARGET]")
@click.argument("case")
@click.option("--dataset", required=True, help="A public dataset, which is created if need be.")
@repeat_option
@click.option("--name", default="", help="The new case's name.  [default: its own]")
@click.option("--field", default="", help="Where the answer goes.")
@project_option
@json_option
def add_case(dataset: str, name: str, field: str, as_json: bool, **which: Any) -> None:
    """Add CASE, with the run's answer to it, to a dataset."""
    answer = _answer(**which)
    from runs.review.to_datasets import add_as_case, described

    kept = add_as_case(answer, dataset, name=name, field=field, actor=local_actor())
    _show_kept(described(*kept), "Added", as_json)


def _queue(project_name: str, reference: str) -> "ReviewQueue":
    project = open_project(project_name)
    from runs.review.queues import find_queue

    return find_queue(project, reference)


def _answer(project_name: str, reference: str, case: str, repeat: int) -> "Answer":
    project = open_project(project_name)
    from runs.results.listing import target_index
    from runs.results.references import resolve_run, split_reference
    from runs.review.answers import answer_to_case

    name, target = split_reference(reference, project)
    run = resolve_run(project, name)
    return answer_to_case(run, case, target_index(run, target), repeat)


def _show(queues: list["ReviewQueue"], as_json: bool, *, one: bool = False) -> None:
    from runs.review.terminal import queue_document, queue_line

    if as_json:
        print_json(queue_document(queues[0]) if one else list(map(queue_document, queues)))
    for queue in [] if as_json else queues:
        click.echo(queue_line(queue))


def _show_kept(kept: dict[str, Any], verb: str, as_json: bool) -> None:
    from runs.review.terminal import printable

    if as_json:
        print_json(kept)
    else:
        click.echo(printable(f"{verb} {kept['case']}: the answer is its {kept['field']}."))
    if kept["warning"]:
        click.echo(f"Warning: {kept['warning']}", err=True)
