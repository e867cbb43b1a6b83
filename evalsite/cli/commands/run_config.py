from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from evalsite.cli import configured, playing
from evalsite.cli.common import json_option, local_actor, open_project, print_json, project_option
from evalsite.startup import start

if TYPE_CHECKING:
    from evalsite.accounts.models import Project
    from runs.models import RunConfig


@click.group("run-config")
def command() -> None:
    """Run configurations: a suite, its agents and evaluators, and perhaps a schedule."""


@command.command()
@click.argument("name")
@click.option("--suite", "suite_name", metavar="NAME", required=True, help="A stored suite.")
@click.option(
    "--target",
    "target_names",
    metavar="NAME",
    multiple=True,
    help="An agent that answers every case. May be repeated.  [default: the suite's targets]",
)
@configured.evaluator_options
@click.option("--description", help="Your own note.")
@playing.repeats_option
@click.option("--budget", type=float, metavar="USD", help="For each run.")
@click.option("--schedule", metavar="CRON", help="Such as '0 3 * * *'. An empty one removes it.")
@click.option("--webhook", metavar="URL", help="Is told when a scheduled run fails or gets worse.")
@json_option
@project_option
def save(
    name: str,
    suite_name: str,
    target_names: tuple[str, ...],
    evaluator_names: tuple[str, ...],
    no_evaluators: bool,
    as_json: bool,
    project_name: str,
    **values: Any,
) -> None:
    """Create the configuration NAME, or change what is given of it."""
    project = _open_with_queue(project_name)
    from runs.live.webhooks import save_with_webhook
    from runs.models import RunConfig
    from runs.services.configs import find_agent
    from suites.services import find_suite

    suite = find_suite(project, suite_name)
    stored = suite.run_configs.filter(name=name).first()
    targets = list(dict.fromkeys(find_agent(suite, each) for each in target_names))
    values["targets"] = targets or (None if stored else suite.targets)
    values["evaluators"] = configured.chosen_evaluators(project, evaluator_names, no_evaluators)
    given = {key: value for key, value in values.items() if value is not None}
    if "webhook" in given:
        given["webhook"] = {"url": given["webhook"]}
    config = stored or RunConfig(suite=suite)
    if secret := save_with_webhook(config, name=name, **given, actor=local_actor(), local=True):
        click.echo(f"Its messages are signed with {secret}, which is shown this once.", err=True)
    if as_json:
        print_json(_document(config))
    else:
        click.echo(_line(config))


@command.command("list")
@json_option
@project_option
def list_configs(as_json: bool, project_name: str) -> None:
    """Show the project's configurations."""
    project = _open_with_queue(project_name)
    from runs.listing import listed_configs
    from runs.models import RunConfig

    configs = listed_configs(RunConfig.objects.filter(project=project))
    if as_json:
        print_json([_document(config) for config in configs])
        return
    lines = [_line(config) for config in configs]
    click.echo("\n".join(lines) or "No run configuration yet. See `evalsite run-config save -h`.")


@command.command()
@click.argument("config_name", metavar="NAME")
@configured.suite_option
@configured.run_options
def run(
    config_name: str,
    suite_name: str | None,
    project_name: str,
    evaluator_names: tuple[str, ...],
    no_evaluators: bool,
    **given: Any,
) -> None:
    """Play the configuration NAME here, and print the summary."""
    with playing.quick_start():
        project = open_project(project_name)
        from runs.services.options import options_of

    usual = options_of(_find(project, config_name, suite_name))
    evaluators = configured.chosen_evaluators(project, evaluator_names, no_evaluators)
    configured.play(usual if evaluators is None else replace(usual, evaluators=evaluators), **given)


@command.command()
@click.argument("name")
@configured.suite_option
@project_option
def delete(name: str, suite_name: str | None, project_name: str) -> None:
    """Delete the configuration NAME. Its runs are kept."""
    project = _open_with_queue(project_name)
    from runs.services.configs import delete_config

    delete_config(_find(project, name, suite_name), actor=local_actor())
    click.echo(f"Deleted '{name}'.")


def _open_with_queue(project_name: str) -> "Project":
    start(server=True)
    return open_project(project_name)


def _find(project: "Project", name: str, suite_name: str | None) -> "RunConfig":
    from runs.services.configs import find_config
    from suites.services import find_suite

    return find_config(project, name, suite=find_suite(project, suite_name) if suite_name else None)


def _document(config: "RunConfig") -> Any:
    from runs.api.serializers import RunConfigSerializer

    return RunConfigSerializer(config).data


def _line(config: "RunConfig") -> str:
    from evalsite.core.wording import one_line
    from runs.services.schedules import next_due

    line = f"{config}: {config.suite} on {', '.join(map(str, config.targets.all())) or 'no agent'}"
    if evaluators := ", ".join(map(str, config.evaluators.all())):
        line += f"; evaluated by {evaluators}"
    if due := next_due(config.schedule):
        line += f"; schedule '{config.schedule}', next at {due:%Y-%m-%d %H:%M %Z}"
    if config.schedule_error:
        line += f"; the last one did not start: {config.schedule_error}"
    return one_line(line)
