"""People's accounts, and the one-time links that sign them in."""

import re
import secrets
from datetime import UTC, datetime, timedelta
from itertools import count

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from evalsite.accounts import audit
from evalsite.accounts.keys import digest_of
from evalsite.accounts.models import SignInLink
from evalsite.errors import Conflict, InvalidInput, Problem

INVITATION_LIFE = timedelta(days=7)
OPERATOR_LINK_LIFE = timedelta(days=1)
# Not "now", which is still ahead for a request that began earlier, or a host whose clock lags.
ENDED = datetime(2000, 1, 1, tzinfo=UTC)
FIRST_OPERATOR = "admin"
_NOT_IN_USERNAME = re.compile(r"[^\w.@+-]")


def find_user(username: str) -> User | None:
    return User.objects.filter(username__iexact=User.normalize_username(username)).first()


def create_user(username: str, *, actor: str) -> User:
    """A user with no password."""
    check_username(username)
    user = User.objects.create_user(username)
    audit.record(actor, "create", user)
    return user


def check_username(username: str, *, of: User | None = None, field: str = "user") -> None:
    if not 0 < len(username) <= 150 or _NOT_IN_USERNAME.search(username):
        message = "A user name has up to 150 letters, digits and the signs @ . + - _ (no spaces)."
        raise InvalidInput(Problem(message, (field,)))
    if find_user(username) not in (None, of):
        raise InvalidInput(Problem(f"The name '{username}' is taken.", (field,)))


def free_username(wanted: str) -> str:
    stem = _NOT_IN_USERNAME.sub("-", wanted)[:140] or "user"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if find_user(name) is None)


def make_operator(user: User, *, actor: str) -> None:
    user.is_staff = user.is_superuser = True
    user.save(update_fields=["is_staff", "is_superuser"])
    delete_links(user)  # whoever invited them may still have the link
    audit.record(actor, "update", user, operator=True)


def set_password(user: User, password: str | None, *, actor: str) -> None:
    """None takes their password away."""
    user.set_password(password)
    user.save(update_fields=["password"])
    delete_links(user)
    audit.record(actor, "set password", user)


def create_link(
    user: User, life: timedelta, *, kind: SignInLink.Kind = SignInLink.Kind.RESET, actor: str
) -> str:
    """The path of a link that signs the user in once. It ends their earlier links."""
    refuse_disabled(user)
    secret = secrets.token_urlsafe(32)
    delete_links(user)
    SignInLink.objects.create(
        user=user, kind=kind, digest=digest_of(secret), expires_at=timezone.now() + life
    )
    audit.record(actor, "create sign-in link", user)
    return f"/sign-in/link/{secret}"


def find_link(secret: str) -> SignInLink | None:
    links = open_links().filter(digest=digest_of(secret), user__is_active=True)
    return links.select_related("user").first()


def spend_link(link: SignInLink) -> bool:
    """Of two requests that arrive together, only one gets True."""
    return bool(open_links().filter(pk=link.pk).update(expires_at=ENDED))


def end_links(user: User) -> None:
    """They stop working, but an invitation among them can be renewed."""
    open_links().filter(user=user).update(expires_at=ENDED)


def delete_links(user: User) -> None:
    """They stop working, and no owner can issue another."""
    SignInLink.objects.filter(user=user).delete()


def open_links() -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(expires_at__gt=timezone.now())


def refuse_disabled(user: User) -> None:
    if not user.is_active:
        raise Conflict(f"The user '{user.username}' is disabled. An operator can enable them.")


def operators() -> QuerySet[User]:
    return User.objects.filter(is_superuser=True, is_active=True).order_by("pk")


@transaction.atomic
def first_link(*, actor: str) -> str | None:
    """A link for the operator, who is created if need be. None once an operator has a password."""
    with_password = operators().exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    if with_password.exclude(password="").exists():
        return None
    operator = operators().first()
    if operator is None:
        operator = create_user(free_username(FIRST_OPERATOR), actor=actor)
        make_operator(operator, actor=actor)
    return create_link(operator, OPERATOR_LINK_LIFE, kind=SignInLink.Kind.FIRST, actor=actor)
