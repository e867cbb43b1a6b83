import uuid

import django.db.models.deletion
from django.db import migrations, models

import evalsite.storage


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="VariableGrant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("variable", models.CharField(max_length=200)),
                ("address", models.CharField(max_length=2000)),
                ("created_by", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Target",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_by", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "definition",
                    evalsite.storage.OrderedJSONField(
                        default=dict, help_text="The target as a suite file writes it."
                    ),
                ),
                (
                    "private",
                    models.BooleanField(default=False, help_text="Written inline in one suite."),
                ),
                ("encrypted_credential", models.TextField(blank=True, editable=False)),
                (
                    "forward_token",
                    models.BooleanField(
                        default=False,
                        help_text="Discovery, connection tests and Try Out send the caller's own OIDC token to this target. Changing the address switches this off.",
                        verbose_name="forward the caller's token",
                    ),
                ),
                (
                    "folder",
                    models.TextField(
                        blank=True, editable=False, help_text="Where its command starts."
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("model", "Model"),
                            ("application", "Application"),
                            ("agent", "Agent"),
                            ("toolset", "MCP toolset"),
                        ],
                        default="model",
                        max_length=16,
                    ),
                ),
                ("version", models.CharField(blank=True, max_length=100)),
                (
                    "protocol",
                    models.CharField(
                        choices=[
                            ("chat", "Chat Completions"),
                            ("responses", "Responses"),
                            ("messages", "Messages"),
                            ("mcp", "MCP"),
                            ("http", "HTTP"),
                        ],
                        default="chat",
                        max_length=16,
                    ),
                ),
                ("url", models.CharField(blank=True, max_length=2000, verbose_name="address")),
                ("model", models.CharField(blank=True, max_length=200)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
            options={
                "ordering": ["name", "id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("private", False)),
                        fields=("project", "name"),
                        name="one_shared_target_per_name",
                    )
                ],
            },
        ),
    ]
