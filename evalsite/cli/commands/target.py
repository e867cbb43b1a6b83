"""`evalsite target`: the project's stored targets."""

import shlex
import sys
from typing import TYPE_CHECKING, Any, get_args

import click
import msgspec

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    print_json,
    print_table,
    project_option,
    read_secret,
)
from evalsite.core.targets.presets import PRESETS
from evalsite.core.targets.spec import ProtocolName
from evalsite.startup import start

if TYPE_CHECKING:
    from evalsite.targets.models import Target


@click.group()
def command() -> None:
    """Add, list and test stored targets."""


@command.command()
@click.argument("name")
@click.option("--preset", type=click.Choice(list(PRESETS)), help="Fills in what is left out.")
@click.option("--url", help="The base address.")
@click.option("--model", help="The model to put in bodies that have none.")
@click.option("--protocol", type=click.Choice(get_args(ProtocolName)), help="[default: chat]")
@click.option(
    "--kind",
    type=click.Choice(["model", "application", "agent"]),
    help="[default: follows the protocol]",
)
@click.option("--version", help="Your own label for this version of it.")
@click.option("--api-key-env", metavar="VARIABLE", help="The variable that holds the key.")
@click.option("--api-key-header", metavar="HEADER", help="The header that takes the key.")
@click.option("--store-key", is_flag=True, help="Read a key from standard input, and encrypt it.")
@click.option(
    "--auth",
    multiple=True,
    metavar="KEY=VALUE",
    help="A key of `auth`, for tokens that renew, such as type=aws.",
)
@click.option(
    "--reply",
    multiple=True,
    metavar="KEY=PATH",
    help="Where an HTTP service's reply has its answer, input_tokens or output_tokens.",
)
@click.option(
    "--header", "headers", multiple=True, metavar="NAME=VALUE", help="Sent with each call."
)
@click.option(
    "--secret-env",
    "secrets_env",
    multiple=True,
    metavar="NAME=VARIABLE",
    help="The variable that holds ${{secrets.NAME}}.",
)
@click.option(
    "--store-secret",
    "secret_names",
    multiple=True,
    metavar="NAME",
    help="Read ${{secrets.NAME}} from standard input, one a line after any key, and encrypt it.",
)
@click.option("--update", is_flag=True, help="Change the target of this name.")
@project_option
@json_option
def add(
    name: str,
    preset: str | None,
    store_key: bool,
    auth: tuple[str, ...],
    reply: tuple[str, ...],
    headers: tuple[str, ...],
    secrets_env: tuple[str, ...],
    secret_names: tuple[str, ...],
    update: bool,
    project_name: str,
    as_json: bool,
    **fields: str | None,
) -> None:
    """Store a target, which suite files can then name."""
    project = open_project(project_name, create=True)
    from evalsite.targets.documents import read_target
    from evalsite.targets.services import find_target, save_target

    existing = find_target(project, name) if update else None
    given: dict[str, Any] = {key: value for key, value in fields.items() if value is not None}
    kept: dict[str, Any] = existing.definition if existing else {"name": name}
    given["headers"] = kept.get("headers", {}) | _pairs("--header", headers)
    given["reply"] = (kept.get("reply", {}) | _pairs("--reply", reply)) or None
    if login := dict[str, Any](_pairs("--auth", auth)):
        if "command" in login:
            login["command"] = shlex.split(login["command"])
        given["auth"] = login if "type" in login else kept.get("auth", {}) | login
    variables = {k: v for k, v in kept.get("secrets_env", {}).items() if k not in secret_names}
    given["secrets_env"] = variables | _pairs("--secret-env", secrets_env)
    values = _read_secrets(["API key", *secret_names] if store_key else [*secret_names])
    target = save_target(
        project,
        read_target({**kept, **given}, preset=preset),
        existing=existing,
        credential=values.pop("API key", None),
        secrets=values,
        actor=local_actor(),
        local=True,
    )
    if as_json:
        print_json(_described(target))
    else:
        click.echo(f"Saved target '{target.name}'.")


def _pairs(option: str, written: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each for each in written):
        raise click.UsageError(f"{option} takes a name, '=' and a value.")
    return dict(each.split("=", 1) for each in written)


def _read_secrets(names: list[str]) -> dict[str, str]:
    if len(names) < 2 or sys.stdin.isatty():
        return {name: read_secret(name) for name in names}
    lines = [line for line in read_secret(names[0]).splitlines() if line.strip()]
    if len(lines) != len(names):
        raise click.UsageError(f"Standard input needs one line for each of: {', '.join(names)}.")
    return dict(zip(names, lines, strict=True))


@command.command()
@click.argument("host")
@click.option("--withdraw", is_flag=True, help="Take the consent back.")
def allow(host: str, withdraw: bool) -> None:
    """Let the editors of a shared server call a loopback or private host."""
    start()
    from evalsite.targets.grants import allow_host, withdraw_host

    if withdraw:
        withdraw_host(host, actor=local_actor())
        click.echo(f"{host} is no longer allowed.")
    else:
        click.echo(f"Editors may now call {allow_host(host, actor=local_actor())}, on any port.")


@command.command("list")
@project_option
@json_option
def list_targets(project_name: str, as_json: bool) -> None:
    """List the stored targets."""
    project = open_project(project_name, create=project_name == "default")
    from evalsite.targets.models import Target

    targets = Target.objects.filter(project=project, private=False)
    if as_json:
        print_json([_described(target) for target in targets])
    elif targets:
        rows = [(each.name, each.kind, each.protocol, each.model, each.url) for each in targets]
        print_table([("NAME", "KIND", "PROTOCOL", "MODEL", "ADDRESS"), *rows])
    else:
        click.echo("No stored targets. Add one with `evalsite target add`.", err=True)


@command.command()
@click.argument("name")
@project_option
@json_option
def test(name: str, project_name: str, as_json: bool) -> None:
    """Make one small call. Exits 1 if it fails."""
    target = _find(project_name, name)
    from evalsite.targets.probing import check_connection

    result = check_connection(target)
    if as_json:
        print_json(msgspec.to_builtins(result))
    else:
        outcome = "Connected" if result.is_proven else "Reached" if result.ok else "Failed"
        click.echo(f"{outcome}. {result.message}")
    sys.exit(0 if result.ok else 1)


@command.command()
@click.argument("name")
@click.option("--add", "chosen", multiple=True, metavar="ID", help="Store this one as a target.")
@project_option
@json_option
def discover(name: str, chosen: tuple[str, ...], project_name: str, as_json: bool) -> None:
    """List the models, tools or endpoints that a target's server offers."""
    target = _find(project_name, name)
    from evalsite.targets import probing

    found: list[dict[str, Any]]
    if chosen:
        found = list(map(_described, probing.add_discovered(target, chosen, actor=local_actor())))
    elif target.wire.calls_tools:
        found = msgspec.to_builtins(probing.list_tools(target))
    elif not target.wire.is_chat:
        found = [
            {"name": f"{each.method} {each.path}", **msgspec.to_builtins(each)}
            for each in probing.list_routes(target)
        ]
    else:
        found = [each.target.document() for each in probing.discover_beside(target)]
    if as_json:
        print_json(found)
    else:
        print_table([(each["name"], each.get("description", "")) for each in found])


@command.command()
@click.argument("name")
@project_option
def delete(name: str, project_name: str) -> None:
    """Delete a target and its key. Past runs are kept."""
    target = _find(project_name, name)
    from evalsite.targets.services import delete_target

    delete_target(target, actor=local_actor())
    click.echo(f"Deleted target '{target.name}'.")


def _find(project_name: str, name: str) -> "Target":
    project = open_project(project_name)
    from evalsite.targets.services import find_target

    return find_target(project, name)


def _described(target: "Target") -> dict[str, Any]:
    known = {"id": str(target.pk), "kind": target.kind, "protocol": target.protocol}
    stored = {"has_api_key": target.has_credential, "secret_names": target.secret_names}
    return {**known, **target.definition, **stored}
