from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalsite.cli import playing
from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    print_json,
    project_option,
    tell,
    write_output,
)

if TYPE_CHECKING:
    from evalsite.core.summary import Comparison
    from runs.models import Run


@click.command("compare")
@click.argument("base")
@click.argument("candidate")
@playing.margin_option
@click.option(
    "--pairwise",
    "prompt",
    metavar="PROMPT",
    help="Ask a judge which of each two answers is better.",
)
@click.option(
    "--judge", metavar="NAME", help="With --pairwise: a stored target.  [default: the suite's]"
)
@playing.budget_option
@playing.markdown_option
@json_option
@project_option
@click.pass_context
def command(
    context: click.Context,
    base: str,
    candidate: str,
    margin: float | None,
    prompt: str | None,
    judge: str | None,
    budget: float | None,
    markdown: Path | None,
    as_json: bool,
    project_name: str,
) -> None:
    """Say whether CANDIDATE is better or worse than BASE, case by case.

    Each is a run's id, its start or its name, `latest` or `pinned`, and RUN:TARGET picks one
    target. BASE may also be a file from `evalsite export --format jsonl`.

    With --pairwise, a judge compares the stored answers in both orders, as a new run that gives
    CANDIDATE's win rate. No target is called.

    Exits 1 if the candidate is worse. Exits 3 if results are missing, a target has no partner, no
    case pairs, or the margin is left open.
    """
    project = open_project(project_name)
    from evalsite.core.summary import comparison_exit_code
    from evalsite.core.terminal import comparisons_text
    from runs.results.baselines import compare_with, resolve_baseline, targets_left_out
    from runs.results.exports.markdown import markdown_comparison
    from runs.results.references import resolve_run, split_reference

    reference, target = split_reference(candidate, project)
    run = resolve_run(project, reference)
    if prompt is not None:
        from runs.services.rescoring import judge_pairs

        pairs = judge_pairs(
            run, base, prompt, judge=judge, budget=budget, actor=local_actor(), local=True
        )
        playing.report([playing.play(pairs)], as_json=as_json, junit=None, markdown=markdown)
    if judge or budget is not None:
        raise click.UsageError("--judge and --budget need --pairwise.")
    baseline = resolve_baseline(project, base, suite=run.suite, allow_files=True)
    comparisons = compare_with(baseline, run, target=target, margin=margin)
    left_out = targets_left_out(run, comparisons, target)
    tell(
        "Warning", (f"'{name}' is left out: BASE has no target of this name." for name in left_out)
    )
    if markdown:
        write_output(markdown, ["\n".join(map(markdown_comparison, comparisons))])
    if as_json:
        brief = [comparison.without_lists() for comparison in comparisons]
        print_json(brief if len(brief) > 1 else brief[0])
    else:
        click.echo(comparisons_text(comparisons))
        if baseline.run and len(comparisons) == 1:
            print_changed_failures(comparisons[0], baseline.run, run)
    context.exit(comparison_exit_code(comparisons, is_open=bool(left_out)))


def print_changed_failures(comparison: "Comparison", base: "Run", run: "Run") -> None:
    from runs.results.failures import failures
    from runs.results.listing import target_index
    from runs.results.terminal_lists import print_failures

    before = base, target_index(base, comparison.base.target)
    found = failures(run, target_index(run, comparison.candidate.target), before)
    if len(found.groups) > 1 or found.causes:
        click.echo()
        print_failures(found)
