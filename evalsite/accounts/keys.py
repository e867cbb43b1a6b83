"""API keys: shown once, stored as a hash, limited to a project and a role."""

import hashlib
import secrets
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from evalsite.accounts import audit
from evalsite.accounts.models import ApiKey, Membership, Project, Role
from evalsite.accounts.scope import Caller, Scope
from evalsite.errors import Conflict, Forbidden, InvalidInput, Problem
from evalsite.storage import unless_busy

KEY_PREFIX = "evs_"
SHOWN_LENGTH = len(KEY_PREFIX) + 10
# Noting every use would turn each read into a write.
LAST_USED_PRECISION = timedelta(minutes=1)


def digest_of(secret: str) -> str:
    """A fast hash is enough, since the secrets are random and long."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_key(
    project: Project,
    user: User,
    role: Role,
    *,
    name: str,
    expires_at: datetime | None = None,
    send_only: bool = False,
    actor: str,
) -> tuple[ApiKey, str]:
    """A new key, and its secret, which can't be read again."""
    if expires_at and expires_at <= timezone.now():
        raise InvalidInput(Problem("This time has passed.", ("expires_at",)))
    if send_only and role != Role.EDITOR:
        raise InvalidInput(Problem("A key that only sends has the role editor.", ("role",)))
    secret = KEY_PREFIX + secrets.token_hex(24)
    key = ApiKey.objects.create(
        project=project,
        user=user,
        role=role,
        send_only=send_only,
        name=name,
        prefix=secret[:SHOWN_LENGTH],
        digest=digest_of(secret),
        expires_at=expires_at,
        created_by=actor,
    )
    audit.record(actor, "create", key, user=user.username, role=role)
    return key, secret


def create_own_key(
    scope: Scope, role: Role, *, name: str, expires_at: datetime | None, send_only: bool = False
) -> tuple[ApiKey, str]:
    """A key for the caller, who can't give it more than they hold as a member."""
    user = scope.caller.user
    if scope.caller.key:
        raise Forbidden("A key can't create keys, since they would outlive it.")
    scope.require(role)
    # A key is used with no token at hand, so roles that only a token gives can't back it.
    if not Caller(user, scope.actor).holds(role, scope.project):
        raise Conflict(f"A key needs a lasting role: ask an owner to add you as a member ({role}).")
    return create_key(
        scope.project,
        user,
        role,
        name=name,
        expires_at=expires_at,
        send_only=send_only,
        actor=scope.actor,
    )


def visible_keys(caller: Caller) -> QuerySet[ApiKey]:
    """The caller's own keys, and all those of the projects that they own."""
    owned = [project for project in caller.projects if caller.holds(Role.OWNER, project)]
    keys = caller.all(ApiKey).filter(Q(user=caller.user) | Q(project__in=owned))
    return for_listing(keys)


def for_listing(keys: QuerySet[ApiKey]) -> QuerySet[ApiKey]:
    member = Membership.objects.filter(project=OuterRef("project"), user=OuterRef("user"))
    held = {"member_role": Subquery(member.values("role"))}
    return keys.select_related("user", "project").annotate(**held)


def revoke_key(key: ApiKey, *, actor: str) -> None:
    if not key.revoked_at:
        key.revoked_at = timezone.now()
        key.save(update_fields=["revoked_at", "updated_at"])
        audit.record(actor, "revoke", key)


def find_key(secret: str) -> ApiKey | None:
    return ApiKey.objects.select_related("user").filter(digest=digest_of(secret)).first()


def note_use(key: ApiKey) -> None:
    now = timezone.now()
    if not key.last_used_at or now - key.last_used_at > LAST_USED_PRECISION:
        with unless_busy():
            ApiKey.objects.filter(pk=key.pk).update(last_used_at=now)
