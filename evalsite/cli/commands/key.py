from datetime import timedelta

import click

from evalsite.cli.common import json_option, local_actor, open_project, print_json, project_option
from evalsite.errors import NotFound
from evalsite.startup import start


@click.group("key")
def command() -> None:
    """Create, list and revoke API keys."""


@command.command()
@click.option("--user", "username", required=True, metavar="NAME", help="Created if need be.")
@click.option(
    "--role",
    required=True,
    type=click.Choice(["viewer", "editor", "owner", "sender"], case_sensitive=False),
    help="What the key may do. A sender can only send live traffic.",
)
@click.option("--name", default="Command line", help="What the key is for.")
@click.option(
    "--expires-in",
    "days",
    type=click.IntRange(1, 36_500),
    metavar="DAYS",
    help="[default: it never expires]",
)
@project_option
def create(username: str, role: str, name: str, days: int | None, project_name: str) -> None:
    """Print a new key, alone, on standard output. It can't be shown again."""
    start()
    from django.db import transaction
    from django.utils import timezone

    from evalsite.accounts import keys, members, users
    from evalsite.accounts.models import Role

    actor, send_only = local_actor(), role == "sender"
    held = Role.EDITOR if send_only else Role(role)
    expires_at = timezone.now() + timedelta(days=days) if days else None
    with transaction.atomic():
        project = open_project(project_name, create=True)
        user = users.find_user(username) or users.create_user(username, actor=actor)
        users.refuse_disabled(user)
        members.ensure_member(project, user, held, actor=actor)
        _, secret = keys.create_key(
            project,
            user,
            held,
            name=name[:100],
            expires_at=expires_at,
            send_only=send_only,
            actor=actor,
        )
    click.echo(secret)


@command.command("list")
@project_option
@json_option
def list_keys(project_name: str, as_json: bool) -> None:
    """List a project's keys, newest first."""
    project = open_project(project_name)
    from evalsite.accounts.keys import for_listing
    from evalsite.accounts.models import ApiKey

    shown = (
        "prefix",
        "status",
        "role",
        "effective_role",
        "send_only",
        "user",
        "name",
        "expires_at",
        "last_used_at",
    )
    found = for_listing(ApiKey.objects.filter(project=project)).order_by("-created_at")
    if as_json:
        print_json([{name: getattr(key, name) for name in shown} for key in found])
        return
    for key in found:
        role = "sender" if key.send_only else key.effective_role or key.role
        click.echo(f"{key.prefix}  {key.status:<8}  {role:<6}  {key.user}  {key.name}")


@command.command()
@click.argument("prefix")
@project_option
def revoke(prefix: str, project_name: str) -> None:
    """Revoke the key with this PREFIX, as `key list` shows it."""
    project = open_project(project_name)
    from evalsite.accounts import keys
    from evalsite.accounts.models import ApiKey

    prefix = prefix[: keys.SHOWN_LENGTH]
    key = ApiKey.objects.filter(project=project, prefix=prefix).first()
    if key is None:
        raise NotFound(f"The project '{project}' has no key that starts with '{prefix}'.")
    keys.revoke_key(key, actor=local_actor())
    click.echo(f"Revoked {key.prefix} ({key.name}).", err=True)
