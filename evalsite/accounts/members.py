"""Who belongs to a project, and in which role."""

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from evalsite.accounts import audit, users
from evalsite.accounts.models import ApiKey, Membership, Project, Role, SignInLink
from evalsite.errors import Conflict, Forbidden, InvalidInput, Problem


@transaction.atomic
def invite(project: Project, username: str, role: Role, *, actor: str) -> tuple[Membership, str]:
    """Add someone by name. For a new user, also gives the path of their sign-in link."""
    _lock(project)
    user, link = users.find_user(username), ""
    if user is None:
        if not settings.PASSWORD_SIGN_IN:
            message = f"Nobody is called '{username}'. They must sign in once before you add them."
            raise InvalidInput(Problem(message, ("user",)))
        user = users.create_user(username, actor=actor)
        link = users.create_link(user, users.INVITATION_LIFE, actor=actor)
    if Membership.objects.filter(project=project, user=user).exists():
        raise InvalidInput(Problem(f"{user.username} is already a member.", ("user",)))
    return ensure_member(project, user, role, actor=actor), link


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
    """Their keys are revoked too, so that adding them again doesn't revive any."""
    _keep_an_owner(member)
    theirs = ApiKey.objects.filter(project=member.project, user=member.user, revoked_at=None)
    audit.record(actor, "delete", member, keys_revoked=theirs.update(revoked_at=timezone.now()))
    member.delete()


def can_invite_again(member: Membership) -> bool:
    """A link is a way into the account, so owners only renew an unused invitation."""
    user = member.user
    if user.last_login or user.is_staff or user.is_superuser or user.has_usable_password():
        return False
    elsewhere = Membership.objects.filter(user=user).exclude(pk=member.pk)
    return SignInLink.objects.filter(user=user).exists() and not elsewhere.exists()


def invite_again(member: Membership, *, actor: str) -> str:
    if not (settings.PASSWORD_SIGN_IN and can_invite_again(member)):
        raise Forbidden(f"{member} has used their account or has other projects. Ask an operator.")
    return users.create_link(member.user, users.INVITATION_LIFE, actor=actor)


def _lock(project: Project) -> None:
    list(Project.objects.select_for_update(no_key=True).filter(pk=project.pk))


def _keep_an_owner(member: Membership) -> None:
    _lock(member.project)
    owners = Membership.objects.filter(project=member.project, role=Role.OWNER)
    if list(owners[:2]) == [member]:
        raise Conflict(f"{member} is the only owner. Make someone else an owner first.")
