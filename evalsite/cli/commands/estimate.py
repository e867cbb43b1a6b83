from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalsite.cli import playing
from evalsite.cli.common import json_option, open_project, print_json, project_option

if TYPE_CHECKING:
    from runs.estimates.estimate import Estimate


@click.command("estimate")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--suite", "suite_name", metavar="NAME", help="Estimate a stored suite.")
@click.option("--config", "config_name", metavar="NAME", help="Estimate a run configuration.")
@playing.repeats_option
@playing.concurrency_option
@playing.selection_options
@click.option(
    "--sample",
    type=int,
    default=0,
    metavar="N",
    help="Play and judge this many cases now, at your cost, in place of using past runs.",
)
@playing.overwrite_option
@json_option
@project_option
def command(
    file: Path | None,
    suite_name: str | None,
    config_name: str | None,
    sample: int,
    overwrite: bool,
    as_json: bool,
    project_name: str,
    **given: Any,
) -> None:
    """Say what a run would take in calls, money and time, judges included.

    FILE is stored as `run` would store it. Without --sample, nothing is called.
    """
    if (file and suite_name) or not (file or suite_name or config_name):
        raise click.UsageError("Name one suite file, a --suite or a --config.")
    project = open_project(project_name, create=bool(file))
    from runs.estimates.estimate import estimate_run
    from runs.estimates.history import take_sample
    from runs.services import RunOptions
    from runs.services.configs import find_config
    from runs.services.options import options_of
    from suites.services import find_suite
    from suites.services.freezing import pinned

    suite = playing.load_suite(project, file, overwrite=overwrite) if file else None
    suite = find_suite(project, suite_name) if suite_name else suite
    usual = RunOptions()
    if config_name:
        config = find_config(project, config_name, suite=suite)
        suite, usual = suite or config.suite, options_of(config)
    assert suite
    suite = pinned(suite)
    asked = {name: value for name, value in given.items() if value is not None}
    options = replace(usual, **asked)
    estimate = estimate_run(suite, options, take_sample(suite, options, sample))
    if as_json:
        print_json(asdict(estimate))
    else:
        click.echo("\n".join(_lines(estimate)))


def _lines(estimate: "Estimate") -> Iterator[str]:
    from evalsite.core.wording import count, money, one_line
    from runs.progress import rough_time

    cases = estimate.cases
    total = cases.selected + cases.invalid + cases.filtered
    selected = f"{cases.selected:,} of {count(total, 'case')}"
    yield f"{one_line(estimate.suite)}: {selected}, {count(estimate.trials, 'trial')}"
    yield ""
    rows = [(one_line(part.name), part) for part in estimate.targets]
    rows += [(f"{one_line(part.name)} (user)", part) for part in [estimate.user] if part]
    rows += [(f"{one_line(part.name)} (judge)", part) for part in estimate.judges]
    width = max(len("In all"), *(len(name) for name, _ in rows))
    for name, part in rows:
        cost = money(part.cost) if part.priced or part.cost is not None else "no price"
        yield f"  {name:{width}}  {count(part.calls, 'call'):>16}  {cost:>12}"
    in_all = (
        f"  {'In all':{width}}  {count(estimate.calls, 'call'):>16}  {money(estimate.cost):>12}"
    )
    yield click.style(in_all, bold=True)
    yield ""
    yield f"Time: {'' if estimate.seconds is None else 'about '}{rough_time(estimate.seconds)}"
    yield from map(one_line, estimate.notes)
    if any(not part.priced and part.cost is None for part in estimate.parts):
        yield "For a cost, give targets `price: {input: …, output: …}` in USD per million tokens."
    unmeasured = any(part.basis is None for part in estimate.parts)
    yield one_line(estimate.basis_note) + " Add --sample 3." * unmeasured
