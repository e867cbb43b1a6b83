"""Describes the suite file's JSON form in the OpenAPI schema, from the types that check it."""

from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension
from rest_framework import serializers

from evalsite.core.checks.references import NOTICE
from evalsite.core.spec import SuiteSpec
from evalsite.web.api.serializers import OWNED_FIELDS, OwnedSerializer, Serializer
from evalsite.web.api.structs import struct_schema
from suites.models import Suite
from suites.services import suite_document
from suites.services.freezing import findings


class SuiteWarningSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="Any but NOTICE makes the suite invalid.")
    path = serializers.CharField(source="dotted_path", allow_blank=True)
    message = serializers.CharField()


class SuiteSerializer(OwnedSerializer):
    """The suite file's JSON form. A private dataset is named by its id; `export` has its cases."""

    type = serializers.ChoiceField(["DEPLOYMENT", "MCP_TOOL"], read_only=True)
    dataset_id = serializers.UUIDField(read_only=True, allow_null=True)

    class Meta:
        model = Suite
        fields = [*OWNED_FIELDS, "name", "type", "dataset_id"]

    def to_representation(self, suite: Suite) -> dict[str, Any]:
        return super().to_representation(suite) | suite_document(suite)


class SuiteDetailSerializer(SuiteSerializer):
    valid = serializers.BooleanField(read_only=True, help_text="Only a valid suite can be run.")
    warnings = SuiteWarningSerializer(many=True, read_only=True)

    class Meta(SuiteSerializer.Meta):
        fields = [*SuiteSerializer.Meta.fields, "valid", "warnings"]

    def to_representation(self, suite: Suite) -> dict[str, Any]:
        problems = findings(suite)
        warnings = SuiteWarningSerializer(problems, many=True).data
        valid = all(each.code == NOTICE for each in problems)
        return super().to_representation(suite) | {"valid": valid, "warnings": warnings}


class SuiteCopySerializer(Serializer):
    name = serializers.CharField(required=False, help_text="Default: the name with (copy).")


class SuiteAttachSerializer(Serializer):
    dataset = serializers.CharField(help_text="A public dataset's name or id.")
    save_as = serializers.CharField(
        required=False, help_text="Keep the private cases as a dataset of this name."
    )


class SuiteDetachSerializer(Serializer):
    keep_cases = serializers.BooleanField(default=True)


class SuitePublishSerializer(Serializer):
    name = serializers.CharField()
    description = serializers.CharField(required=False, allow_blank=True)


class PromptsField(serializers.CharField):
    def __init__(self) -> None:
        about = "A JSON object: the text of each `{file: NAME}` of the suite, by its name."
        super().__init__(required=False, help_text=about)

    def to_internal_value(self, data: Any) -> Any:
        try:
            return msgspec.json.decode(super().to_internal_value(data), type=dict[str, str])
        except msgspec.DecodeError:
            raise serializers.ValidationError("Give a JSON object of texts.") from None


class SuiteUploadSerializer(Serializer):
    file = serializers.FileField(help_text="A suite file: YAML or JSON.")
    cases = serializers.FileField(required=False, help_text="The file that `dataset` names.")
    prompts = PromptsField()
    overwrite = serializers.BooleanField(default=False, help_text="Replace one of the same name.")
    follow = serializers.BooleanField(
        default=False,
        help_text="As `evalsite run` does: refuse an invalid suite, and replace one of the same "
        "name unless it was edited here since its file was last sent.",
    )


class TryOutSerializer(Serializer):
    case = serializers.CharField(required=False, help_text="A case's name. Default: the first.")
    data = serializers.DictField(required=False, help_text="Values to use in place of a case.")  # type: ignore[assignment]
    turns = serializers.ListField(child=serializers.DictField(), required=False, max_length=100)
    target = serializers.CharField(required=False, help_text="Default: the suite's first.")
    variant = serializers.JSONField(
        required=False, help_text="A variant's name, or one written out. Default: the first."
    )
    metrics = serializers.BooleanField(default=True, help_text="Apply the metrics too.")


class TryOutResultSerializer(serializers.Serializer):
    case = serializers.CharField()
    target = serializers.CharField()
    steps = serializers.ListField(
        child=serializers.DictField(),
        help_text="For each request and turn: `sent`, `status`, `body`, `columns`, `error`.",
    )
    scores = serializers.ListField(
        child=serializers.DictField(), help_text="Each has `step`, `metric` and `outcome`."
    )
    warnings = serializers.ListField(child=serializers.CharField())


class SuiteDocumentSchema(OpenApiSerializerExtension):
    """The serializer's own fields, and beside them those of the suite file."""

    target_class = "suites.api.serializers.SuiteSerializer"
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: Any) -> Any:
        document = struct_schema(auto_schema, SuiteSpec, "SuiteFile")
        own = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        return {**own, "properties": own["properties"] | document["properties"]}
