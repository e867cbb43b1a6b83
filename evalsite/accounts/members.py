"""Who belongs to a project and in which role, and what ends when someone loses a right."""

from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from evalsite.accounts import audit, keys, users
from evalsite.accounts.models import ApiKey, Membership, Project, Role, SignInLink
from evalsite.errors import Conflict, Forbidden, InvalidInput, Problem


@transaction.atomic
def invite(project: Project, username: str, role: Role, *, actor: str) -> tuple[Membership, str]:
    """Add someone by name. For a newcomer, also gives the path of their sign-in link."""
    _lock(project)
    user = users.find_user(username)
    is_new = user is None
    if user is None:
        if not settings.PASSWORD_SIGN_IN:
            message = f"Nobody is called '{username}'. They must sign in once before you add them."
            raise InvalidInput(Problem(message, ("user",)))
        user = users.create_user(username, actor=actor)
    member = add_member(project, user, role, actor=actor)
    return member, _invitation(user, actor) if is_new or can_invite_again(member) else ""


@transaction.atomic
def add_member(project: Project, user: User, role: Role, *, actor: str) -> Membership:
    _lock(project)
    if Membership.objects.filter(project=project, user=user).exists():
        raise InvalidInput(Problem(f"{user.username} is already a member.", ("user",)))
    users.refuse_disabled(user)
    return ensure_member(project, user, role, actor=actor)


def ensure_member(project: Project, user: User, role: Role, *, actor: str) -> Membership:
    """Give the user at least this role."""
    member, created = Membership.objects.get_or_create(
        project=project, user=user, defaults={"role": role, "created_by": actor}
    )
    if created:
        audit.record(actor, "create", member, role=role)
    elif not Role(member.role).covers(role):
        change_role(member, role, actor=actor)
    return member


@transaction.atomic
def change_role(member: Membership, role: Role, *, actor: str) -> None:
    if role == member.role:
        return
    _keep_an_owner(member)
    audit.record(actor, "update", member, role=role, old_role=member.role)
    member.role = role
    member.save()


@transaction.atomic
def remove_member(member: Membership, *, actor: str) -> None:
    """Their keys and their invitation end too, so that adding them again revives neither."""
    _keep_an_owner(member)
    theirs = _unrevoked_keys(member.user).filter(project=member.project)
    now = timezone.now()
    audit.record(
        actor, "delete", member, keys_revoked=theirs.update(revoked_at=now, updated_at=now)
    )
    withdraw_invitation(member.user)
    member.delete()


def withdraw_invitation(user: User) -> None:
    if not (user.is_superuser or user.has_usable_password()):
        users.end_links(user)


def can_invite_again(member: Membership) -> bool:
    """A link is a way into the account, so owners only renew an invitation that led nowhere."""
    user = member.user
    if not (settings.PASSWORD_SIGN_IN and user.is_active):
        return False
    if user.is_staff or user.is_superuser or user.has_usable_password():
        return False
    invited = SignInLink.objects.filter(user=user, kind=SignInLink.Kind.INVITATION)
    elsewhere = Membership.objects.filter(user=user).exclude(pk=member.pk)
    return invited.exists() and not elsewhere.exists()


@transaction.atomic
def invite_again(member: Membership, *, actor: str) -> str:
    if not can_invite_again(member):
        raise Forbidden(
            f"{member} has set up their account or has other projects. Ask an operator."
        )
    return _invitation(member.user, actor)


def _invitation(user: User, actor: str) -> str:
    # This signs out whoever used an earlier link, who may have been the wrong person.
    user.set_unusable_password()
    user.save(update_fields=["password"])
    kind = SignInLink.Kind.INVITATION
    return users.create_link(user, users.INVITATION_LIFE, kind=kind, actor=actor)


@transaction.atomic
def update_user(user: User, *, actor: str, **changes: Any) -> None:
    """Takes `username`, `first_name`, `last_name`, `email`, `is_active` and `is_superuser`."""
    changes = {name: value for name, value in changes.items() if getattr(user, name) != value}
    if "username" in changes:
        users.check_username(changes["username"], of=user, field="username")
    rights = {name: changes[name] for name in ("is_active", "is_superuser") if name in changes}
    if False in rights.values():
        _keep_an_operator(user)
    details = {"old_name": user.username} if "username" in changes else {}
    for name, value in changes.items():
        setattr(user, name, value)
    user.is_staff = user.is_superuser
    user.save(update_fields=[*changes, "is_staff"])
    audit.record(actor, "update", user, fields=list(changes), **rights, **details)
    if "is_superuser" in changes:
        users.delete_links(user)
        if not user.is_superuser:  # an operator's keys needed no membership
            outside = _unrevoked_keys(user).exclude(project__in=user.memberships.values("project"))
            _revoke(outside, actor)
    if "is_active" in changes:
        users.end_links(user)
        for member in user.memberships.all():
            audit.record(actor, "enable" if user.is_active else "disable", member)


@transaction.atomic
def delete_user(user: User, *, actor: str) -> None:
    """They leave each project as if its owner had removed them. Their work stays."""
    _keep_an_operator(user)
    for member in user.memberships.all():
        remove_member(member, actor=actor)
    _revoke(_unrevoked_keys(user), actor)
    audit.record(actor, "delete", user)
    user.delete()


def _unrevoked_keys(user: User) -> QuerySet[ApiKey]:
    return ApiKey.objects.filter(user=user, revoked_at=None)


def _revoke(chosen: QuerySet[ApiKey], actor: str) -> None:
    for key in chosen:
        keys.revoke_key(key, actor=actor)


def _lock(project: Project) -> None:
    list(Project.objects.select_for_update(no_key=True).filter(pk=project.pk))


def _keep_an_owner(member: Membership) -> None:
    _lock(member.project)
    owners = Membership.objects.filter(project=member.project, role=Role.OWNER)
    others = owners.filter(user__is_active=True).exclude(pk=member.pk)
    if owners.filter(pk=member.pk).exists() and not others.exists():
        raise Conflict(
            f"{member} is the only owner of '{member.project}'. Make someone else an owner first."
        )


def _keep_an_operator(user: User) -> None:
    if list(users.operators().select_for_update(no_key=True)) == [user]:
        raise Conflict(f"{user} is the only operator. Make someone else an operator first.")
