from collections.abc import Iterator

import django_filters

from evalsite.targets.models import Target
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid


class TargetFilter(django_filters.FilterSet):
    private = django_filters.ChoiceFilter(
        label="Belongs to", choices=[(False, "The project"), (True, "One suite")]
    )

    class Meta:
        model = Target
        fields = ["kind", "protocol", "private"]


class TargetGrid(Grid):
    name = columns.LinkColumn("target-detail")
    kind = columns.Column()
    protocol = columns.Column()
    model = columns.Column()
    version = columns.Column(hidden=True)
    url = columns.TextColumn("Address", css="muted")
    private = columns.Column("Belongs to")
    description = columns.TextColumn(hidden=True)
    id = columns.IdColumn("ID", hidden=True)
    created_by = columns.Column(hidden=True)
    updated_at = columns.TimeColumn("Updated")

    label = "Targets"
    search_fields = ["name", "model", "url", "description"]
    filterset_class = TargetFilter
    default_order = ["name"]
    empty = Empty(
        "No targets yet",
        "A target is what you evaluate: a model, an application or agent, or an MCP toolset. "
        "Judges are targets too.",
        icon="crosshair",
    )

    def render_private(self, value: bool) -> str:
        return markup.badge("One suite") if value else "The project"

    def row_actions(self, record: Target) -> Iterator[Action]:
        def url(name: str) -> str:
            return self.scope.url(name, record.pk)

        yield Action("Test connection", url("target-test"), icon="zap")
        if record.private:
            yield Action("Copy to the project", url("target-duplicate"), icon="copy")
            return
        yield Action("Edit", url("target-edit"), icon="pencil")
        yield Action("Duplicate", url("target-duplicate"), icon="copy")
        question = f"Delete {record}? Its key is erased. Past runs are kept."
        yield Action("Delete", url("target-delete"), icon="trash-2", danger=True, confirm=question)

    def bulk_actions(self) -> Iterator[Action]:
        question = "Delete these targets? Their keys are erased. Past runs are kept."
        url = self.scope.url("target-bulk-delete")
        yield Action("Delete", url, icon="trash-2", danger=True, confirm=question)

    def empty_actions(self) -> Iterator[Action]:
        yield Action("New target", self.scope.url("target-create"), icon="plus")
