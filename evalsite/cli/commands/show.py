import click

from evalsite.cli.common import json_option, open_project, print_json, project_option


@click.command("show")
@click.argument("reference", metavar="RUN")
@click.option(
    "--by",
    "field",
    metavar="FIELD",
    help="The score for each value of a field, a response column or a judge's METRIC::label.",
)
@click.option("--failures", "why", is_flag=True, help="The failing cases, in groups.")
@click.option(
    "--confusion", is_flag=True, help="Where answers are labels: which was given for which."
)
@click.option(
    "--cases",
    "kind",
    type=click.Choice(["all", "failing", "flaky", "errored", "disagree"]),
    help="List these cases. `disagree` has every target's answer to those on which they differ.",
)
@click.option(
    "--limit", type=click.IntRange(1, 1000), default=50, show_default=True, help="For --cases."
)
@json_option
@project_option
def command(
    reference: str,
    field: str | None,
    why: bool,
    confusion: bool,
    kind: str | None,
    limit: int,
    as_json: bool,
    project_name: str,
) -> None:
    """Print a run's summary, its scores by a field, why it fails, or its cases.

    RUN is an id or its start, a name, `latest` or `pinned`. The options are of its first
    target, or of the one that RUN:TARGET picks.
    """
    if sum(map(bool, (field, kind, why, confusion))) > 1:
        raise click.UsageError("Give only one of --by, --failures, --confusion and --cases.")
    project = open_project(project_name)
    from evalsite.cli.playing import print_readable
    from runs.results import terminal_lists
    from runs.results.breakdowns import breakdown
    from runs.results.confusion import confusions
    from runs.results.failures import failures
    from runs.results.listing import CaseListing, target_index
    from runs.results.references import resolve_run, split_reference
    from runs.results.side_by_side import SideBySide
    from runs.results.summaries import summary_of

    reference, name = split_reference(reference, project)
    run = resolve_run(project, reference)
    target = target_index(run, name)
    if field:
        (print_json if as_json else terminal_lists.print_breakdown)(breakdown(run, target, field))
    elif why:
        (print_json if as_json else terminal_lists.print_failures)(failures(run, target))
    elif confusion:
        (print_json if as_json else terminal_lists.print_confusions)(confusions(run, target))
    elif kind == "disagree":
        rows = SideBySide(run, disagree=True)
        listed = {"count": len(rows), "results": rows[:limit]}
        (print_json if as_json else terminal_lists.print_side_by_side)(listed)
    elif kind:
        cases = CaseListing(run, target, kind)
        listed = {"count": len(cases), "results": cases[:limit]}
        (print_json if as_json else terminal_lists.print_cases)(listed)
    elif as_json:
        print_json(summary_of(run))
    else:
        print_readable(run, summary_of(run))
