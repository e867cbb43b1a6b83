"""Where drafts come from, a file or a list, behind one face."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from datasets.files import FileStore
from datasets.importing.drafts import Draft, Layout, draft_of, faulty, nested_draft, with_spellings
from datasets.importing.paths import Paths
from datasets.reading import RowSource
from evalsite.core.cases.values import FIELDS_KEY, NAME_COLUMN, SPELLINGS_KEY, Field, Values
from evalsite.errors import InvalidInput, Problem

FILE_KEY = "$file"


def is_embedded_file(value: Any) -> TypeGuard[dict[str, str]]:
    """Whether this is a file that travels inside JSON: `{"$file": NAME, "base64": CONTENT}`."""
    return (
        type(value) is dict
        and value.keys() == {FILE_KEY, "base64"}
        and all(type(each) is str for each in value.values())
    )


@dataclass
class IncomingCases:
    """Drafts that can be gone through twice: once to find the schema, and once to store them."""

    drafts: Iterable[Draft]
    source: RowSource | None = None
    columns: list[str] = field(default_factory=list)
    # A schema that came with the cases.
    fields: list[Field] | None = None
    # One case on its own, whose problems need no index.
    is_single: bool = False
    paths: Paths | None = None

    @property
    def is_text(self) -> bool:
        return self.source is not None and self.source.is_text

    @property
    def has_decimal_commas(self) -> bool:
        return self.source is not None and self.source.has_decimal_commas

    def problem(self, message: str, place: int, key: str | None = None) -> Problem:
        if self.source:
            return self.source.problem(message, place)
        index = () if self.is_single else (place,)
        return Problem(message, (*index, key) if key else index)

    def where(self, place: int) -> str:
        return f"line {place}" if self.source else f"case {place + 1}"

    def brings_file(self, name: str, value: Any, place: int) -> bool:
        if type(value) is not str:
            return is_embedded_file(value)
        if self.source is not None and self.source.attachment(value) is not None:
            return True
        return bool(self.paths and name in self.paths.fields and self.paths.see(name, value, place))

    def store_file(self, name: str, value: Any, files: FileStore) -> Any:
        """The reference to the file that this value brings, or else the value itself."""
        if is_embedded_file(value):
            try:
                content = base64.b64decode(value["base64"], validate=True)
            except ValueError:
                raise InvalidInput(f"The file '{value[FILE_KEY]}' is not valid base64.") from None
            return files.add(value[FILE_KEY], io.BytesIO(content))
        if type(value) is str and self.source and (opener := self.source.attachment(value)):
            with opener() as stream:
                return files.add(value, stream)
        if path := self.paths and self.paths.file(name, value):
            try:
                with path.open("rb") as stream:
                    return files.add(path.name, stream)
            except OSError as error:
                raise InvalidInput(f"The file '{value}' can't be read: {error.strerror}.") from None
        return value


def from_source(source: RowSource, declared: list[Field]) -> IncomingCases:
    both = (
        [declared, source.fields or []] if source.has_manifest else [source.fields or [], declared]
    )
    layout = Layout(source, list({each.name: each for fields in both for each in fields}.values()))
    return IncomingCases(
        list(layout) if source.is_small else layout, source, layout.columns, source.fields
    )


def from_list(
    cases: Sequence[Any], *, nested: bool, fields: list[Field] | None = None
) -> IncomingCases:
    """Mappings of fields with `name` and `turns`; with `nested`, the export form as well."""
    drafts = [listed_draft(index, case, nested=nested) for index, case in enumerate(cases)]
    return IncomingCases(drafts, fields=fields)


def listed_draft(index: int, case: Any, *, nested: bool) -> Draft:
    if not isinstance(case, dict):
        return faulty(index, "A case must be a mapping of fields to values.")
    return (nested and nested_draft(index, case)) or _inline_draft(index, case)


def _inline_draft(index: int, case: Values) -> Draft:
    data = dict(case)
    name_key = NAME_COLUMN if NAME_COLUMN in data else "name"
    name, turns = data.pop(name_key, None), data.pop("turns", None)
    spellings = data.pop(SPELLINGS_KEY, None)
    if isinstance(data.get(FIELDS_KEY), dict):
        data.update(data.pop(FIELDS_KEY))
    return with_spellings(draft_of(index, name, data, turns), spellings)
