"""Serializers that refuse unknown keys, and ids from other projects."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model, QuerySet
from rest_framework import serializers

from evalsite.accounts.scope import Scope
from evalsite.errors import NotFound, suggest
from evalsite.storage import OrderedJSONField, find_named

OWNED_FIELDS = ["id", "project", "created_by", "created_at", "updated_at"]


class ScopedId(serializers.PrimaryKeyRelatedField):
    """The id of something in the request's project."""

    def get_queryset(self) -> QuerySet[Any]:
        return self.context["view"].scope.all(super().get_queryset())

    def to_internal_value(self, data: Any) -> Model:
        try:
            return self.context["view"].scope.get(super().get_queryset(), str(data))
        except NotFound as error:
            raise serializers.ValidationError(str(error)) from None


class ScopedNameOrId(ScopedId):
    """Read as an id, and written as that or as a name."""

    def to_internal_value(self, data: Any) -> Model:
        try:
            return find_named(self.get_queryset(), str(data))
        except NotFound as error:
            raise serializers.ValidationError(str(error)) from None


class Serializer(serializers.Serializer):
    """The view reads a body's `project`, so every serializer lets it pass."""

    @property
    def scope(self) -> Scope:
        return self.context["view"].scope

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name, field in fields.items():
            inner = getattr(field, "child_relation", None) or getattr(field, "child", field)
            writes_id = isinstance(inner, serializers.RelatedField) and not inner.read_only
            if writes_id and not isinstance(inner, ScopedId):
                raise TypeError(f"{type(self).__name__}.{name} must be a ScopedId.")
        return fields

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            unknown = [key for key in data if key not in self.fields and key != "project"]
            if unknown:
                raise serializers.ValidationError(
                    {key: f"Unknown key.{suggest(key, self.fields)}" for key in unknown[:20]}
                )
        return super().to_internal_value(data)


class ModelSerializer(Serializer, serializers.ModelSerializer):
    serializer_related_field = ScopedId
    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        OrderedJSONField: serializers.JSONField,
    }


class ProjectName(serializers.CharField):
    """Shown as a name. On a create the view has already resolved it, and it never changes."""

    def __init__(self) -> None:
        super().__init__(required=False, help_text="Its name or id. Default: your only project.")

    def validate_empty_values(self, data: Any) -> Any:
        raise serializers.SkipField


class OwnedSerializer(ModelSerializer):
    """For a `ProjectOwned` model: `fields = [*OWNED_FIELDS, …]`."""

    project = ProjectName()
    created_by = serializers.CharField(read_only=True)
