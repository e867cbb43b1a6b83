"""`evalsite metric-provider`: other services whose metrics the project uses."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    print_json,
    print_table,
    project_option,
    read_secret,
)
from evalsite.startup import start

if TYPE_CHECKING:
    from metrics.models import Provider


@click.group("metric-provider")
def command() -> None:
    """Add, list, sync and delete other services that offer metrics."""
    start(server=True)  # a provider's schedule is the queue's


@command.command()
@click.argument("name")
@click.option("--url", help="The service's address.")
@click.option(
    "--store-token", is_flag=True, help="Read a token from standard input, and encrypt it."
)
@click.option("--concurrency", type=int, metavar="N", help="Evaluations at once.  [default: 5]")
@click.option(
    "--sync-minutes", type=int, metavar="N", help="Have a worker read its catalog this often."
)
@click.option("--update", is_flag=True, help="Change the provider of this name.")
@project_option
@json_option
def add(
    name: str, store_token: bool, update: bool, project_name: str, as_json: bool, **values: Any
) -> None:
    """Store a provider and read its catalog. Exits 1 if that fails."""
    project = open_project(project_name, create=True)
    from metrics.providers import find_provider, save_provider

    existing = find_provider(project, name) if update else None
    values["name"] = None if existing else name
    given = {key: value for key, value in values.items() if value is not None}
    token = read_secret("token") if store_token else None
    provider = save_provider(
        project, given, existing=existing, token=token, actor=local_actor(), local=True
    )
    _sync(provider, as_json)


@command.command()
@click.argument("name")
@project_option
@json_option
def sync(name: str, project_name: str, as_json: bool) -> None:
    """Read a provider's catalog again. Exits 1 if that fails."""
    _sync(_find(project_name, name), as_json)


@command.command("list")
@project_option
@json_option
def list_providers(project_name: str, as_json: bool) -> None:
    """List the providers. `evalsite metrics` lists their metrics."""
    project = open_project(project_name)
    from metrics.models import Provider

    providers = Provider.objects.filter(project=project)
    if as_json:
        print_json([_document(each) for each in providers])
    elif providers:
        _print_rows(*providers)
    else:
        click.echo("No providers. Add one with `evalsite metric-provider add`.", err=True)


@command.command()
@click.argument("name")
@project_option
def delete(name: str, project_name: str) -> None:
    """Delete a provider. Suites that use it become invalid; past runs keep their scores."""
    provider = _find(project_name, name)
    from metrics.providers import delete_provider

    delete_provider(provider, actor=local_actor())
    click.echo(f"Deleted provider '{provider}'.")


def _find(project_name: str, name: str) -> "Provider":
    project = open_project(project_name)
    from metrics.providers import find_provider

    return find_provider(project, name)


def _sync(provider: "Provider", as_json: bool) -> NoReturn:
    from metrics.providers import sync_provider

    provider = sync_provider(provider, actor=local_actor())
    if as_json:
        print_json(_document(provider))
    else:
        _print_rows(provider)
    sys.exit(1 if provider.sync_error else 0)


def _print_rows(*providers: "Provider") -> None:
    rows = [
        (each.name, each.url, str(each.metrics.filter(listed=True).count()), each.sync_error or "-")
        for each in providers
    ]
    print_table([("NAME", "ADDRESS", "METRICS", "SYNC ERROR"), *rows])


def _document(provider: "Provider") -> Any:
    from metrics.api import MetricProviderSerializer

    return MetricProviderSerializer(provider).data
