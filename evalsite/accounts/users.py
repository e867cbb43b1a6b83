"""People's accounts, and the one-time links that sign them in."""

import re
import secrets
from datetime import timedelta
from itertools import count

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from evalsite.accounts import audit
from evalsite.accounts.keys import digest_of
from evalsite.accounts.models import SignInLink
from evalsite.errors import InvalidInput, Problem

INVITATION_LIFE = timedelta(days=7)
OPERATOR_LINK_LIFE = timedelta(days=1)
FIRST_OPERATOR = "admin"
_NOT_IN_USERNAME = re.compile(r"[^\w.@+-]")


def find_user(username: str) -> User | None:
    return User.objects.filter(username__iexact=User.normalize_username(username)).first()


def create_user(username: str, *, actor: str) -> User:
    """A user with no password."""
    if not 0 < len(username) <= 150 or _NOT_IN_USERNAME.search(username):
        message = "A user name has up to 150 letters, digits and the signs @ . + - _ (no spaces)."
        raise InvalidInput(Problem(message, ("user",)))
    user = User.objects.create_user(username)
    audit.record(actor, "create", user)
    return user


def free_username(wanted: str) -> str:
    stem = _NOT_IN_USERNAME.sub("-", wanted)[:140] or "user"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if find_user(name) is None)


def make_operator(user: User, *, actor: str) -> None:
    user.is_staff = user.is_superuser = True
    user.save(update_fields=["is_staff", "is_superuser"])
    audit.record(actor, "update", user, operator=True)


def set_password(user: User, password: str, *, actor: str) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    SignInLink.objects.filter(user=user).delete()
    audit.record(actor, "set password", user)


def create_link(user: User, life: timedelta, *, actor: str) -> str:
    """The path of a link that signs the user in once. It ends their earlier links."""
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(user=user).delete()
    SignInLink.objects.create(user=user, digest=digest_of(secret), expires_at=timezone.now() + life)
    audit.record(actor, "create sign-in link", user)
    return f"/sign-in/link/{secret}"


def redeem_link(secret: str) -> User | None:
    links = SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now())
    link = links.select_related("user").filter(user__is_active=True).first()
    # Of two requests that arrive together, only one deletes the row.
    return link.user if link and links.delete()[0] else None


@transaction.atomic
def first_link(*, actor: str) -> str | None:
    """A link for the operator, who is created if need be. None once someone has a password."""
    with_password = User.objects.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    if with_password.exclude(password="").exists():
        return None
    operator = User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
    if operator is None:
        operator = create_user(free_username(FIRST_OPERATOR), actor=actor)
        make_operator(operator, actor=actor)
    return create_link(operator, OPERATOR_LINK_LIFE, actor=actor)
