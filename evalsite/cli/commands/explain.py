import click

from evalsite.cli.common import json_option, local_actor, open_project, print_json, project_option


@click.command("explain")
@click.argument("reference", metavar="RUN")
@click.option("--judge", metavar="NAME", help="A stored target.  [default: the suite's judge]")
@click.option("--budget", type=float, metavar="USD", help="Stop once it has cost this much.")
@click.option("--yes", is_flag=True, help="Go on without asking, once the price is shown.")
@click.option(
    "--rename",
    nargs=2,
    metavar="OLD NEW",
    help="Only rename a cause. The name of another merges the two, and `other` drops it.",
)
@json_option
@project_option
@click.pass_context
def command(
    context: click.Context,
    reference: str,
    judge: str | None,
    budget: float | None,
    yes: bool,
    rename: tuple[str, str] | None,
    as_json: bool,
    project_name: str,
) -> None:
    """Ask a judge why RUN's cases fail.

    It names the causes in a sample, and then gives each failure one. The suite keeps the causes for
    its later runs. RUN:TARGET picks a target. Exits 3 if the judge or the budget stopped it.
    """
    project = open_project(project_name)
    from evalsite.core.summary import COULD_NOT_TELL
    from evalsite.core.wording import count, money
    from runs.results.failures import failures
    from runs.results.listing import target_index
    from runs.results.models import find_cause
    from runs.results.references import resolve_run, split_reference
    from runs.results.terminal_lists import print_failures
    from runs.services import explaining

    reference, name = split_reference(reference, project)
    run, actor = resolve_run(project, reference), local_actor()
    target = target_index(run, name)
    if rename:
        explaining.rename_cause(find_cause(run.suite, rename[0]), rename[1], actor=actor)
    elif (price := explaining.quote(run, target, judge)).cases:
        cost = "at an unknown price" if price.cost is None else f"for about {money(price.cost)}"
        work = f"{count(price.cases, 'failing case')} in {count(price.calls, 'call')}"
        click.echo(f"{price.judge} would read {work}, {cost}.", err=True)
        if not yes and not confirmed():
            raise click.UsageError("Nothing was asked. Add --yes to go on.")
        begun = explaining.start_explaining(
            run, target, judge=judge, budget=budget, actor=actor, local=True
        )
        turn = begun.turn
        while explaining.go_on(begun.pk, turn, local=True):
            turn += 1
    found = failures(run, target)
    (print_json if as_json else print_failures)(found)
    if not rename and found.explained and found.explained.error:
        context.exit(COULD_NOT_TELL)


def confirmed() -> bool:
    try:
        return click.confirm("Go on?", default=True, err=True)
    except click.Abort:  # nobody is there to answer
        return False
