import click

from evalsite.cli.common import local_actor
from evalsite.errors import NotFound, suggest
from evalsite.startup import start


@click.group("user")
def command() -> None:
    """Let people in, from the server's own machine."""


@command.command()
@click.argument("name")
@click.option("--operator", is_flag=True, help="Make them an operator, creating them if need be.")
@click.option(
    "--url",
    default="http://127.0.0.1:8080",
    envvar="EVALSITE_PUBLIC_URL",
    show_default=True,
    help="The server's address.",
)
def link(name: str, operator: bool, url: str) -> None:
    """Print a link that signs NAME in once, and lets them choose a new password."""
    start()
    from django.contrib.auth.models import User

    from evalsite.accounts import users

    actor = local_actor()
    user = users.find_user(name)
    if user is None and not operator:
        known = User.objects.values_list("username", flat=True)
        raise NotFound(f"There is no user '{name}'.{suggest(name, known)}")
    user = user or users.create_user(name, actor=actor)
    users.refuse_disabled(user)
    if operator:
        users.make_operator(user, actor=actor)
    click.echo(url.rstrip("/") + users.create_link(user, users.OPERATOR_LINK_LIFE, actor=actor))
