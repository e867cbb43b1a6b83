"""The grid of a dataset's cases. A suite's Test cases tab shows it too."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast
from urllib.parse import urlencode

import msgspec
from django.utils.html import format_html
from django_tables2.data import TableData

from datasets.files import FileStore
from datasets.listing import CaseListing
from datasets.models import Dataset
from datasets.revisions import Revision
from datasets.views.cells import Cells, field_key
from datasets.views.field_filter import FieldFilter
from evalsite.core.cases.conversations import holds_items
from evalsite.core.cases.filters import Filter, check_filter, compile_filter
from evalsite.core.cases.validation import Validator
from evalsite.core.cases.values import NAME_COLUMN, CaseValue, Field
from evalsite.errors import InvalidInput
from evalsite.jsontext import to_json
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import MAX_SEARCH_WORDS, Empty, Grid
from evalsite.web.pages import PageRequest

SHOWN_FIELDS = 12


class CaseRows(TableData):
    """Lets django-tables2 page and sort a listing without loading it."""

    data: CaseListing
    ordering = None

    def __len__(self) -> int:
        return len(self.data)

    def order_by(self, aliases: Sequence[Any]) -> None:
        for alias in aliases[:1]:
            names = {field_key(field.name): field.name for field in self.data.fields}
            field = names.get(alias.bare, NAME_COLUMN)
            self.data = self.data.sorted_by(field, descending=alias.is_descending)


class FieldColumn(columns.Column):
    def __init__(self, field: Field, *, hidden: bool) -> None:
        super().__init__(field.name, accessor="id", css="case-value", hidden=hidden)
        self.field = field

    def render(self, record: Revision, table: "CaseGrid") -> str:
        return table.cells[record.id].of(self.field)


class CaseGrid(Grid):
    """`run_filter` adds "Include in run"; give `[]` for a suite that has no run condition.

    `extra_actions` gets each row's revision, which has the case's `name`, `number` and `id`.
    """

    name = columns.Column("Name", css="name")
    status = columns.Column("Status", accessor="id", orderable=False)
    included = columns.Column("Include in run", accessor="id", orderable=False)
    label = "Test cases"
    filterset_class = FieldFilter
    empty = Empty("No cases yet", "Import a file, or add cases one by one.", icon="table-2")

    def __init__(
        self,
        request: PageRequest,
        dataset: Dataset,
        *,
        editable: bool = True,
        version: int | None = None,
        run_filter: Filter | None = None,
        only_included: bool = False,
        extra_actions: Callable[[Revision], Iterable[Action]] = lambda case: (),
        prefix: str = "",
    ) -> None:
        cases = CaseListing(dataset, version)
        self.dataset, self.fields, self._version = dataset, cases.fields, cases.version
        frozen = dataset.archived or cases.version is not None
        self.editable = editable and request.scope.can_edit and not frozen
        self._extra_actions = extra_actions
        # A suite whose condition names a removed field is invalid, and runs nothing.
        is_sound = not check_filter(run_filter, self.fields)
        self._matches = compile_filter(run_filter, self.fields) if is_sound else lambda case: False
        if only_included:
            cases = cases.with_validity(True).meeting(run_filter) if is_sound else cases.only([])
            self.empty = Empty("No case is included", "None is valid and meets the run condition.")
        self.holds_items = holds_items(self.fields)
        self._narrowed_to = {"condition": to_json(run_filter or [])} if only_included else {}
        self._offers_start = self.editable and not only_included
        extra = [
            (field_key(field.name), FieldColumn(field, hidden=index >= SHOWN_FIELDS))
            for index, field in enumerate(self.fields)
        ]
        exclude = ["included"] if run_filter is None else []
        rows: Any = CaseRows(cases)
        anchors = {"id": lambda record: f"{prefix}case-{record.number}"}
        super().__init__(
            request, rows, prefix=prefix, extra_columns=extra, exclude=exclude, row_attrs=anchors
        )

    @classmethod
    def as_posted(cls, request: PageRequest, dataset: Dataset) -> "CaseGrid":
        """The grid that a bulk action came from, so that "All" means the rows that it had."""
        given = request.GET
        try:
            run_filter = msgspec.json.decode(given.get("condition", "null"), type=Filter | None)
        except (msgspec.DecodeError, RecursionError):
            raise InvalidInput("The selection can't be read. Reload the page.") from None
        options: dict[str, Any] = {"run_filter": run_filter, "prefix": given.get("grid", "")}
        return cls(request, dataset, only_included=run_filter is not None, **options)

    def search(self, rows: CaseRows, query: str) -> CaseRows:
        return CaseRows(rows.data.containing(query.split()[:MAX_SEARCH_WORDS]))

    def prepare_page(self, records: list[Revision]) -> None:
        validator = Validator(self.fields, FileStore(self.dataset.pk).has)
        self._base = self._url("dataset-detail")
        self.cells = {
            each.id: Cells(each.value(), each.number, self._case_url(each), self.editable)
            for each in records
        }
        self._problems = {
            key: validator.problems(each.case.data, each.case.turns)
            for key, each in self.cells.items()
        }

    def render_name(self, record: Revision) -> str:
        query = f"?version={self._version}" if self._version else "" if self.editable else "?view=1"
        turns = f"{record.turn_count} turn{'' if record.turn_count == 1 else 's'}"
        return format_html(
            '<a href="{0}" hx-get="{0}" hx-target="#panel" hx-swap="innerHTML" '
            'title="{1}">{1}</a>{2}',
            self._case_url(record) + query,
            record.name,
            format_html('<div class="muted small">{}</div>', turns) if record.turn_count else "",
        )

    def render_status(self, record: Revision) -> str:
        if not (problems := self._problems[record.id]):
            return markup.status_badge("valid")
        reasons = " ".join(problem.message for problem in problems[:5])
        template = '{0}<div class="case-reason bad small" title="{1}">{1}</div>'
        return format_html(template, markup.status_badge("invalid"), reasons)

    def render_included(self, record: Revision) -> str:
        case: CaseValue = self.cells[record.id].case
        if not self._problems[record.id] and self._matches(case):
            return markup.badge("Included", "good", "check")
        return markup.badge("Excluded", "neutral", "minus")

    def row_id(self, record: Revision) -> int:
        return record.number

    def row_actions(self, record: Revision) -> Iterable[Action]:
        yield from self._extra_actions(record)
        if self.editable:
            url = self._case_url(record)
            yield Action("Edit", url, icon="pencil", opens="panel")
            yield Action("Duplicate", f"{url}copy/", icon="copy")
            confirm = f"Delete {record.name}? It stays in the history."
            yield Action("Delete", f"{url}delete/", icon="trash-2", danger=True, confirm=confirm)

    def bulk_actions(self) -> Iterable[Action]:
        if self.editable:
            url = f"{self._url('case-bulk-delete')}?{urlencode(self._selection_state())}"
            confirm = "Delete the selected cases? They stay in the history."
            yield Action("Delete", url, icon="trash-2", danger=True, confirm=confirm)

    def empty_actions(self) -> Iterable[Action]:
        if self._offers_start:
            yield Action(
                "Import a file", self._url("dataset-import"), icon="upload", opens="dialog"
            )
            if not self.fields:
                url = self._url("dataset-schema")
                yield Action("Define the fields", url, icon="columns-3", opens="dialog")

    def selected_numbers(self) -> list[int]:
        if self.request.POST.get("select_all"):
            return [revision.number for revision in cast(CaseRows, self.matching).data]
        chosen = self.request.POST.getlist("selected")
        return [int(each) for each in chosen if each.isdecimal() and len(each) < 19]

    def _selection_state(self) -> dict[str, Any]:
        return {"grid": self.prefix, **self._narrowed_to}

    def _url(self, name: str) -> str:
        return self.request.scope.url(name, self.dataset.pk)

    def _case_url(self, record: Revision) -> str:
        return f"{self._base}cases/{record.number}/"
