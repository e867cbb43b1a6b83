from pathlib import Path

import click

from evalsite.cli import playing
from evalsite.cli.common import (
    json_option,
    open_project,
    print_json,
    project_option,
    tell,
    write_output,
)


@click.command("compare")
@click.argument("base")
@click.argument("candidate")
@playing.margin_option
@playing.markdown_option
@json_option
@project_option
@click.pass_context
def command(
    context: click.Context,
    base: str,
    candidate: str,
    margin: float | None,
    markdown: Path | None,
    as_json: bool,
    project_name: str,
) -> None:
    """Say whether CANDIDATE is better or worse than BASE, case by case.

    Each is a run's id or its start, `latest` or `pinned`, and RUN:TARGET picks one target. BASE
    may also be a file from `evalsite export --format jsonl`.

    Exits 1 if the candidate is worse. Exits 3 if results are missing, a target has no partner, no
    case pairs, or the margin is left open.
    """
    project = open_project(project_name)
    from evalsite.core.summary import comparison_exit_code
    from evalsite.core.terminal import comparisons_text
    from runs.results.baselines import compare_with, resolve_baseline, targets_left_out
    from runs.results.exports.markdown import markdown_comparison
    from runs.results.references import resolve_run, split_reference

    reference, target = split_reference(candidate)
    run = resolve_run(project, reference)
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
    context.exit(comparison_exit_code(comparisons, is_open=bool(left_out)))
