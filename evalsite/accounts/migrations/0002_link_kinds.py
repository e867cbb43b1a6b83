from django.conf import settings
from django.db import migrations, models
from django.db.models import Exists, OuterRef, Q, Subquery
from django.utils import timezone


def sort_links(apps, schema_editor):
    """Open links go on working, unless their user was removed or promoted after they were made."""
    entries = apps.get_model("accounts", "AuditEntry").objects
    members = apps.get_model("accounts", "Membership").objects
    for link in apps.get_model("accounts", "SignInLink").objects.select_related("user"):
        user = link.user
        about_user = entries.filter(object_type="user", object_id=str(user.pk))
        made = about_user.filter(action="create sign-in link").order_by("pk").last()
        since = {"pk__gt": made.pk if made else 0}
        if user.is_superuser:
            if about_user.filter(action="update", **since).exists():
                link.delete()
        elif user.password.startswith("!"):
            removals = entries.filter(object_type="membership", object_name=user.username)
            was_removed = removals.filter(action="delete", **since).exists()
            if was_removed or not members.filter(user=user).exists():
                link.expires_at = min(link.expires_at, timezone.now())
            if user.last_login is None:
                link.kind = "invitation"
            link.save()


def revoke_keys_of_former_members(apps, schema_editor):
    """The admin left these active when it removed a member, to work again on their return."""
    members = apps.get_model("accounts", "Membership").objects
    member = members.filter(project=OuterRef("project"), user=OuterRef("user"))
    removals = apps.get_model("accounts", "AuditEntry").objects.filter(
        action="delete",
        object_type="membership",
        object_name=OuterRef("user__username"),
        project=OuterRef("project"),
        at__gt=OuterRef("created_at"),
    )
    keys = apps.get_model("accounts", "ApiKey").objects
    active = keys.filter(revoked_at=None, user__is_superuser=False)
    # One that has been used since its user came back is some pipeline's, which must go on.
    unused_since = Q(last_used_at=None) | Q(last_used_at__lt=Subquery(member.values("created_at")))
    left = active.filter(~Exists(member) | (Exists(removals) & unused_since))
    keys.filter(pk__in=list(left.values_list("pk", flat=True))).update(revoked_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            model_name="auditentry",
            name="object_name",
            field=models.CharField(db_index=True, max_length=255),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="kind",
            field=models.CharField(
                choices=[
                    ("invitation", "Invitation by an owner"),
                    ("reset", "Made by an operator"),
                    ("first", "Printed by `evalsite serve`"),
                ],
                default="reset",
                max_length=10,
            ),
        ),
        migrations.RunPython(sort_links, migrations.RunPython.noop),
        migrations.RunPython(revoke_keys_of_former_members, migrations.RunPython.noop),
    ]
