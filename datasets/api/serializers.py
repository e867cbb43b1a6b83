"""The shapes of the dataset routes."""

from typing import Any

from rest_framework import serializers as s

from datasets.importing.report import MODES
from datasets.models import Dataset, DatasetVersion
from datasets.reading import COLUMNS_HELP, ReadOptions
from datasets.revisions import Revision
from datasets.services import EXPORT_FORMATS
from datasets.services.catalogue import MAX_NAME_LENGTH
from evalsite.core.cases.values import FIELD_TYPES, Field
from evalsite.web.api.serializers import OWNED_FIELDS, ModelSerializer, OwnedSerializer, Serializer

MAX_VERSION = 2**31 - 1


class DatasetFieldSerializer(Serializer):
    name = s.CharField(trim_whitespace=False)
    type = s.ChoiceField(FIELD_TYPES, default="string")
    description = s.CharField(default="", allow_blank=True)
    per_turn = s.BooleanField(default=False)

    def get_fields(self) -> dict[str, Any]:
        # As an attribute, it would clash with the serializer's own `required`.
        return {**super().get_fields(), "required": s.BooleanField(default=False)}

    def validate(self, attrs: dict[str, Any]) -> Field:
        if "name" not in attrs:
            raise s.ValidationError({"name": "This field is required."})
        return Field(**attrs)


class WithFields(Serializer):
    """Adds the key `fields`, which a serializer can't declare, having an attribute of that name."""

    needs_fields = False

    def get_fields(self) -> dict[str, Any]:
        fields = DatasetFieldSerializer(many=True, required=self.needs_fields)
        return {**super().get_fields(), "fields": fields}


class DatasetSerializer(WithFields, OwnedSerializer):
    name = s.CharField(max_length=MAX_NAME_LENGTH)

    class Meta:
        model = Dataset
        read_only_fields = ["private", "archived", "version", "case_count"]
        fields = [*OWNED_FIELDS, "name", "description", *read_only_fields]
        validators: list[Any] = []


class NewDatasetSerializer(DatasetSerializer):
    cases = s.ListField(child=s.JSONField(), required=False, write_only=True)

    class Meta(DatasetSerializer.Meta):
        fields = [*DatasetSerializer.Meta.fields, "cases"]


class DatasetCopySerializer(Serializer):
    name = s.CharField(max_length=MAX_NAME_LENGTH)
    description = s.CharField(required=False, allow_blank=True)


class SchemaChangeSerializer(WithFields):
    needs_fields = True
    renames = s.DictField(child=s.CharField(), required=False, help_text="Old names to new.")
    preview = s.BooleanField(default=False)


class InvalidatedCaseSerializer(Serializer):
    name = s.CharField()
    reasons = s.ListField(child=s.CharField())


class AffectedSuiteSerializer(Serializer):
    name = s.CharField()
    updated = s.ListField(child=s.CharField(), help_text="Its parts that follow a rename.")
    problems = s.ListField(child=s.CharField(), help_text="What the change breaks in it.")


class SchemaReportSerializer(Serializer):
    version = s.IntegerField()
    changes = s.ListField(child=s.CharField())
    converted = s.IntegerField()
    invalidated = s.IntegerField()
    mended = s.IntegerField()
    examples = InvalidatedCaseSerializer(many=True)
    kept_values = s.DictField(child=s.IntegerField())
    suites = AffectedSuiteSerializer(many=True)


class DatasetFileSerializer(Serializer):
    file = s.FileField(write_only=True, allow_empty_file=True)
    reference = s.CharField(read_only=True, help_text="The value for a file field.")


class DatasetImportSerializer(Serializer):
    file = s.FileField(allow_empty_file=True)
    mode = s.ChoiceField(MODES, default="append")
    encoding = s.CharField(required=False)
    delimiter = s.CharField(required=False, trim_whitespace=False)
    sheet = s.CharField(required=False)
    columns = s.CharField(required=False, help_text=COLUMNS_HELP)
    preview = s.BooleanField(default=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        options = {key: attrs.pop(key, None) for key in ReadOptions.__struct_fields__}
        return {**attrs, "options": ReadOptions(**options), "filename": attrs["file"].name}


class NamedDatasetImportSerializer(DatasetImportSerializer):
    name = s.CharField(max_length=MAX_NAME_LENGTH, help_text="Created if there is none.")


class CaseContentSerializer(Serializer):
    """Describes a body for the schema. The services check it."""

    def get_fields(self) -> dict[str, Any]:
        return {
            "name": s.CharField(required=False, help_text="Default: made from the content."),
            "data": s.DictField(required=False),
            "turns": s.ListField(child=s.DictField(), required=False, allow_null=True),
        }


class CaseInputSerializer(CaseContentSerializer):
    """`name`, `data` and `turns`; or fields at the top, as a conversation item has them."""

    def get_fields(self) -> dict[str, Any]:
        return {
            **super().get_fields(),
            "input": s.DictField(required=False, help_text='{"messages": […]}'),
            "expectedOutput": s.ListField(child=s.DictField(), required=False),
        }


class CaseProblemSerializer(Serializer):
    path = s.CharField()
    code = s.CharField()
    message = s.CharField()


class CaseSerializer(CaseContentSerializer):
    def get_fields(self) -> dict[str, Any]:
        return {
            "id": s.IntegerField(help_text="Lasts through edits and renames."),
            "name": s.CharField(),
            "data": s.DictField(),
            "turns": s.ListField(child=s.DictField(), allow_null=True),
            "valid": s.BooleanField(),
            "problems": CaseProblemSerializer(many=True),
        }

    def to_representation(self, instance: Revision) -> dict[str, Any]:
        case = instance.value()
        problems = self.context["validator"].problems(case.data, case.turns)
        return {
            "id": instance.number,
            "name": case.name,
            "data": case.data,
            "turns": case.turns,
            "valid": not problems,
            "problems": [
                {"path": each.dotted_path, "code": each.code, "message": each.message}
                for each in problems
            ],
        }


class BulkCasesSerializer(Serializer):
    cases = CaseInputSerializer(many=True)
    mode = s.ChoiceField(MODES, default="append")


class CaseIdsSerializer(Serializer):
    ids = s.ListField(child=s.IntegerField(), write_only=True)
    deleted = s.IntegerField(read_only=True)


class RowRemarkSerializer(Serializer):
    line = s.IntegerField(help_text="In a list of cases, the index.")
    reason = s.CharField()


class DifferenceSerializer(Serializer):
    field = s.CharField()
    before = s.CharField(allow_null=True)
    after = s.CharField(allow_null=True)


class AffectedCaseSerializer(Serializer):
    name = s.CharField()
    kind = s.CharField(help_text="`changed` or `removed`.")
    line = s.IntegerField(allow_null=True)
    differences = DifferenceSerializer(many=True)


class ImportReportSerializer(WithFields):
    needs_fields = True
    dataset = s.UUIDField(allow_null=True, help_text="Null in the preview of a new dataset.")
    mode = s.ChoiceField(MODES)
    version = s.IntegerField()
    new_fields = s.ListField(child=s.CharField())
    removed_fields = s.ListField(child=s.CharField())
    added = s.IntegerField()
    changed = s.IntegerField()
    unchanged = s.IntegerField()
    removed = s.IntegerField()
    invalid = s.IntegerField()
    skipped = s.IntegerField()
    empty_rows = s.IntegerField()
    skipped_rows = RowRemarkSerializer(many=True)
    invalid_rows = RowRemarkSerializer(many=True)
    changes = AffectedCaseSerializer(many=True, help_text="The first 100 of each kind.")
    notes = s.ListField(child=s.CharField())
    sample = CaseContentSerializer(many=True)


class BulkReportSerializer(ImportReportSerializer):
    ids = s.ListField(child=s.IntegerField(), help_text="Of the added cases, in order.")


class DatasetVersionSerializer(WithFields, ModelSerializer):
    needs_fields = True

    class Meta:
        model = DatasetVersion
        fields = [
            *("number", "summary", "added", "changed", "removed", "case_count"),
            *("created_by", "created_at"),
        ]


class CaseChangeSerializer(Serializer):
    id = s.IntegerField(source="number")
    kind = s.ChoiceField(["added", "changed", "removed"])
    before = CaseContentSerializer(allow_null=True)
    after = CaseContentSerializer(allow_null=True)


class VersionQuery(s.Serializer):
    version = s.IntegerField(required=False, min_value=1, max_value=MAX_VERSION)


class ExportQuery(VersionQuery):
    format = s.ChoiceField(EXPORT_FORMATS, default="jsonl")


class CaseQuery(VersionQuery):
    name = s.CharField(required=False, help_text="The exact name.")
    search = s.CharField(required=False, help_text="Words in the name or the values.")
    valid = s.BooleanField(required=False, allow_null=True)
    filter = s.CharField(
        required=False, help_text="In the form of a run condition, as JSON. It looks in each turn."
    )
