from typing import Any, get_args

import msgspec
from rest_framework import serializers

from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.core.targets.presets import PRESETS
from evalsite.core.targets.spec import AuthType
from evalsite.targets.models import Target
from evalsite.web.api.serializers import OWNED_FIELDS, OwnedSerializer, Serializer


def _optional_text(help_text: str = "", **options: Any) -> serializers.CharField:
    return serializers.CharField(
        required=False, allow_blank=True, allow_null=True, help_text=help_text, **options
    )


class PriceSerializer(Serializer):
    """US dollars per million tokens."""

    input = serializers.FloatField()
    output = serializers.FloatField()
    cached_input = serializers.FloatField(required=False, allow_null=True)


class LimitsSerializer(Serializer):
    concurrency = serializers.IntegerField(required=False, allow_null=True)
    requests_per_minute = serializers.IntegerField(required=False, allow_null=True)


class AuthSerializer(Serializer):
    """How to get a token. Its secret is `api_key`, or in the variable `client_secret_env`."""

    type = serializers.ChoiceField(get_args(AuthType))
    token_url = serializers.CharField(required=False)
    tenant_id = serializers.CharField(required=False)
    client_id = serializers.CharField(required=False)
    client_secret_env = serializers.CharField(required=False)
    scope = serializers.CharField(required=False)  # type: ignore[assignment]
    audience = serializers.CharField(required=False)
    region = serializers.CharField(required=False)
    service = serializers.CharField(required=False)
    command = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False), required=False
    )


class ReplyPathsSerializer(Serializer):
    """Where an HTTP service's reply keeps these, in JSONata."""

    answer = serializers.CharField(required=False)
    input_tokens = serializers.CharField(required=False)
    output_tokens = serializers.CharField(required=False)


class TargetSerializer(OwnedSerializer):
    """The keys of a suite file's `target:`, and a key that can be written but never read."""

    name = _optional_text("Default: the model.")
    other_protocols = serializers.ListField(
        child=serializers.ChoiceField(CHAT_PROTOCOLS), required=False
    )
    api_key = _optional_text(
        "Stored encrypted. Left out, it is kept unless the address changes. Null removes it.",
        write_only=True,
    )
    has_api_key = serializers.BooleanField(source="has_credential", read_only=True)
    api_key_env = _optional_text("A variable that the operator has allowed for this address.")
    api_key_header = _optional_text()
    secrets = serializers.DictField(
        child=serializers.CharField(allow_null=True, allow_blank=True),
        write_only=True,
        required=False,
        help_text="The value of each `${{secrets.NAME}}`, stored encrypted. One that is left out "
        "is kept unless the address changes. Null removes it.",
    )
    secret_names = serializers.ListField(child=serializers.CharField(), read_only=True)
    secrets_env = serializers.DictField(
        child=serializers.CharField(),
        required=False,
        help_text="In place of a stored secret, a variable that the operator has allowed.",
    )
    headers = serializers.DictField(child=serializers.CharField(allow_blank=True), required=False)
    params = serializers.DictField(required=False)
    auth = AuthSerializer(required=False, allow_null=True)
    reply = ReplyPathsSerializer(required=False, allow_null=True)
    price = PriceSerializer(required=False, allow_null=True)
    limits = LimitsSerializer(required=False, allow_null=True)
    command = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        required=False,
        help_text="Only a suite file that is run from the local CLI can set it.",
    )
    env = serializers.ListField(child=serializers.CharField(), required=False)
    python = serializers.CharField(read_only=True, help_text="A suite's function, as a label.")
    preset = serializers.ChoiceField(
        list(PRESETS), write_only=True, required=False, help_text="Fills in what is left out."
    )

    class Meta:
        model = Target
        fields = [
            *OWNED_FIELDS,
            *("name", "description", "kind", "version", "protocol", "other_protocols"),
            *("url", "model", "api_key", "has_api_key", "api_key_env", "api_key_header"),
            *("secrets", "secret_names", "secrets_env", "auth", "reply"),
            *("headers", "params", "price", "limits", "command", "env", "python"),
            *("preset", "private", "forward_token"),
        ]
        read_only_fields = ["private", "forward_token"]
        validators: list[Any] = []

    def to_representation(self, instance: Target) -> dict[str, Any]:
        written = msgspec.structs.asdict(instance.spec)
        del written["signature"], written["url_env"]
        written |= {key: instance.spec.document().get(key) for key in ("auth", "reply")}
        for key in ("price", "limits"):
            written[key] = written[key] and msgspec.structs.asdict(written[key])
        stored = super().to_representation(instance)
        return stored | {key: value for key, value in written.items() if not hasattr(instance, key)}


class ConnectionTestSerializer(Serializer):
    ok = serializers.BooleanField()
    message = serializers.CharField()
    cause = serializers.CharField(allow_null=True)
    status = serializers.IntegerField(allow_null=True)
    latency_ms = serializers.FloatField(allow_null=True)


class ToolSerializer(Serializer):
    name = serializers.CharField()
    description = serializers.CharField()
    input_schema = serializers.DictField()
    output_schema = serializers.DictField(allow_null=True)


class RouteSerializer(Serializer):
    method = serializers.CharField()
    path = serializers.CharField()
    description = serializers.CharField()


class DeploymentSerializer(Serializer):
    id = serializers.CharField()
    target = serializers.SerializerMethodField(help_text="The target that would call it.")

    def get_target(self, deployment: Any) -> dict[str, Any]:
        return deployment.target.document()


class ChosenDeploymentsSerializer(Serializer):
    ids = serializers.ListField(child=serializers.CharField(), allow_empty=False, max_length=2000)
