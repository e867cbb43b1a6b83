from collections.abc import Iterator
from typing import Any

import django_filters
from django import forms
from django.utils.html import format_html

from evalsite.accounts.members import can_invite_again
from evalsite.accounts.models import ApiKey, AuditEntry, Membership, Role
from evalsite.jsontext import as_text
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid


class RoleColumn(columns.Column):
    def render(self, value: str) -> str:
        return markup.badge(value, "accent" if value == Role.OWNER.label else "neutral")


class MemberFilter(django_filters.FilterSet):
    role = django_filters.ChoiceFilter(choices=Role.choices)


class MemberGrid(Grid):
    user = columns.Column("Member", accessor="user__username", css="name")
    role = RoleColumn()
    status = columns.Column(accessor="user__is_active", verbose_name="Status")
    last_login = columns.TimeColumn("Last signed in", accessor="user__last_login")
    created_by = columns.Column("Added by", css="muted")
    created_at = columns.TimeColumn("Added")

    label = "Members"
    search_fields = ["user__username", "user__first_name"]
    filterset_class = MemberFilter
    default_order = ["user"]
    empty = Empty(
        "No members yet",
        "Only operators can open this project. Add the people who should see or change it.",
        icon="users",
    )

    def render_user(self, record: Membership) -> str:
        return format_html(
            '<span class="row nowrap"><span class="avatar" aria-hidden="true">{}</span>{} '
            '<span class="muted">{}</span></span>',
            record.user.username[0],
            record.user.username,
            "you" if record.user == self.scope.caller.user else record.user.get_full_name(),
        )

    def render_status(self, record: Membership) -> str:
        if not record.user.is_active:
            return markup.badge("Disabled", "warn", "ban")
        return markup.status_badge("active")

    def empty_actions(self) -> Iterator[Action]:
        yield Action("Add a member", self.scope.url("member-add"), icon="plus", opens="dialog")

    def row_actions(self, record: Membership) -> Iterator[Action]:
        url = self.scope.url
        yield Action("Change role", url("member-edit", record.pk), icon="pencil", opens="dialog")
        if self.scope.can_manage and can_invite_again(record):
            link = url("member-link", record.pk)
            yield Action("New sign-in link", link, icon="link", opens="dialog")
        yield Action(
            "Remove",
            url("member-remove", record.pk),
            icon="trash-2",
            danger=True,
            confirm=f"Remove {record}? They lose access, and their keys here are revoked.",
        )


class KeyGrid(Grid):
    name = columns.Column(css="name")
    start = columns.Column("Key", accessor="prefix", css="mono", orderable=False)
    user = columns.Column(accessor="user__username", verbose_name="User")
    role = RoleColumn()
    status = columns.StatusColumn(orderable=False)
    last_used_at = columns.TimeColumn("Last used")
    expires_at = columns.TimeColumn("Expires", default="Never")
    created_at = columns.TimeColumn("Created")

    label = "API keys"
    search_fields = ["name", "prefix", "user__username"]
    default_order = ["-created_at"]
    empty = Empty(
        "No API keys yet",
        "A key lets a pipeline or a script use this project through the API or the command line.",
        icon="key-round",
    )

    def render_role(self, record: ApiKey) -> str:
        made, held = Role(record.role), Role(record.effective_role or record.role)
        badge = markup.badge(
            "Sends only" if record.send_only else held.label,
            "accent" if held == Role.OWNER else "neutral",
        )
        if held == made:
            return badge
        return format_html('{} <span class="muted small">made as {}</span>', badge, made.value)

    def render_start(self, value: str) -> str:
        return f"{value}…"

    def empty_actions(self) -> Iterator[Action]:
        yield Action("Create a key", self.scope.url("key-create"), icon="plus", opens="dialog")

    def row_actions(self, record: ApiKey) -> Iterator[Action]:
        if record.status in ("active", "disabled"):
            yield self._revoke(record.name, self.scope.url("key-revoke", record.pk))

    def bulk_actions(self) -> Iterator[Action]:
        yield self._revoke("the selected keys", self.scope.url("key-bulk-revoke"))

    def _revoke(self, what: str, url: str) -> Action:
        question = f"Revoke {what}? Whatever uses a revoked key is refused from then on."
        return Action("Revoke", url, icon="ban", danger=True, confirm=question)


class AuditFilter(django_filters.FilterSet):
    actor = django_filters.CharFilter(label="Who")
    action = django_filters.CharFilter(label="Action", lookup_expr="iexact")
    object_type = django_filters.CharFilter(label="Kind", lookup_expr="iexact")
    since = django_filters.DateTimeFilter(
        "at", "gte", label="Since", widget=forms.DateInput({"type": "date"})
    )


def _in_words(value: Any) -> str:
    return ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


class AuditGrid(Grid):
    at = columns.TimeColumn("When", order_by="id")
    actor = columns.Column("Who")
    action = columns.Column()
    object_type = columns.Column("Kind", css="muted")
    object_name = columns.Column("Name", css="name")
    object_id = columns.IdColumn("ID", hidden=True)
    details = columns.TextColumn(orderable=False, css="muted", empty_values=({},))

    label = "Audit log"
    search_fields = ["actor", "object_name", "object_id"]
    filterset_class = AuditFilter
    default_order = ["-at"]
    empty = Empty("No changes yet", "Every change to this project is listed here.", icon="history")

    def render_action(self, value: str) -> str:
        return markup.badge(value, {"create": "good", "delete": "bad"}.get(value, "neutral"))

    def render_details(self, record: AuditEntry) -> Any:
        pairs = (
            f"{key.replace('_', ' ')}: {_in_words(item)}" for key, item in record.details.items()
        )
        return format_html('<span title="{0}">{0}</span>', "; ".join(pairs)[:1000])
