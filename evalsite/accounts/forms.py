from datetime import datetime, timedelta
from typing import Any

from allauth.account.adapter import get_adapter
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.utils import timezone

from evalsite.accounts.models import Role
from evalsite.web.forms import ChoiceCards, Form

ROLE_NOTES = {
    Role.VIEWER: "Reads everything, and changes nothing.",
    Role.EDITOR: "Also creates and changes things, and starts runs.",
    Role.OWNER: "Also manages the members, the keys and the project.",
}
CAME_BY_LINK = "came_by_link"


def _role_field(**options: Any) -> forms.Field:
    widget = ChoiceCards(ROLE_NOTES, stacked=True)
    return forms.TypedChoiceField(choices=Role.choices, coerce=Role, widget=widget, **options)


def _password_field(label: str, autocomplete: str, help_text: str = "") -> forms.Field:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class ProjectForm(Form):
    name = forms.CharField(
        max_length=100, help_text="Letters, digits, dots, hyphens and underscores."
    )
    description = forms.CharField(
        required=False, max_length=2000, widget=forms.Textarea({"rows": 3})
    )


class DeleteProjectForm(Form):
    name = forms.CharField(widget=forms.TextInput({"autocomplete": "off"}))

    def prepare(self) -> None:
        self.fields["name"].label = f"Type {self.request.scope.project} to confirm"

    def clean_name(self) -> None:
        if self.cleaned_data["name"] != self.request.scope.project.name:
            raise forms.ValidationError("This isn't the project's name.")


class RoleForm(Form):
    role = _role_field()


class MemberForm(Form):
    user = forms.CharField(
        label="User name",
        max_length=150,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="For someone new, you get a link that lets them in.",
    )
    role = _role_field(initial=Role.EDITOR)


class KeyForm(Form):
    name = forms.CharField(max_length=100, help_text="What it is for, such as “Nightly pipeline”.")
    role = _role_field(initial=Role.EDITOR)
    send_only = forms.BooleanField(label="It can only send live traffic", required=False)
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[
            (7, "In 7 days"),
            (30, "In 30 days"),
            (90, "In 90 days"),
            (365, "In a year"),
            (0, "Never"),
        ],
        coerce=int,
        initial=90,
    )

    def prepare(self) -> None:
        field: Any = self.fields["role"]
        field.choices = [
            (role, role.label) for role in Role if self.request.scope.role.covers(role)
        ]

    @property
    def expires_at(self) -> datetime | None:
        days = self.cleaned_data["days"]
        return timezone.now() + timedelta(days=days) if days else None


class PasswordForm(Form):
    current = _password_field("Current password", "current-password")
    password = _password_field("New password", "new-password", "At least 10 characters.")
    again = _password_field("New password again", "new-password")

    def prepare(self) -> None:
        user = self.request.caller.user
        if self.request.session.get(CAME_BY_LINK) or not user.has_usable_password():
            del self.fields["current"]

    def clean_current(self) -> None:
        username, password = self.request.caller.user.username, self.cleaned_data["current"]
        # Through allauth, so that guesses here are throttled too.
        if not get_adapter().authenticate(self.request, username=username, password=password):
            raise forms.ValidationError("This isn't your current password.")

    def clean_password(self) -> str:
        validate_password(self.cleaned_data["password"], self.request.caller.user)
        return self.cleaned_data["password"]

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError("The two passwords differ.")
