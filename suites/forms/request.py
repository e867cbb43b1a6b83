"""One request of the chain as the Method tab edits it: plain fields, and lists of rows."""

import json
from typing import Any

from django import forms

from evalsite.core.documents.shape import convert_document
from evalsite.core.protocols import WireProtocol
from evalsite.core.spec import METHODS, RequestSpec
from evalsite.errors import InvalidInput, Problem
from evalsite.web.forms import CodeEditor, Form, JSONField
from evalsite.web.pages import PageRequest
from suites.forms.rows import binding_from, column_rows, pair_rows, posted_columns, posted_pairs
from suites.starters import PROMPT, starter_body

KINDS = {
    "prompt": "Prompt",
    "body": "JSON",
    "jsonata": "JSONata",
    "form": "Form",
    "multipart": "Multipart",
    "none": "None",
}
PAIRS = ("query", "headers", "form", "multipart")


class Text(forms.CharField):
    """Text as it was typed, with a browser's line ends undone."""

    def __init__(self, label: str, language: str, rows: int, help_text: str = "") -> None:
        editor = CodeEditor(language, rows)
        super().__init__(
            label=label, required=False, strip=False, widget=editor, help_text=help_text
        )

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class Template(JSONField):
    def to_python(self, value: Any) -> Any:
        try:
            return super().to_python(value)
        except forms.ValidationError as error:
            hint = ' A placeholder goes inside quotes: "${{name}}".' if "${{" in value else ""
            raise forms.ValidationError(error.messages[0] + hint) from None


class RequestForm(Form):
    method = forms.ChoiceField(choices=[(each, each) for each in METHODS], required=False)
    path = forms.CharField(required=False, max_length=2000)
    kind = forms.ChoiceField(required=False, widget=forms.RadioSelect)
    system = Text("System message", "text", 2, "Optional.")
    prompt = Text("User message", "text", 4, "Write ${{field}} for a value of the case.")
    body = Template(
        label="JSON body",
        required=False,
        help_text="${{name}}, or ${{name|type:default}}. Alone in a string, it keeps its type.",
    )
    jsonata = Text(
        "JSONata body", "jsonata", 8, "The case is $data, and an earlier column is $name."
    )
    arguments = Template(
        required=False,
        help_text="${{name|type}} is required; ${{name|type:}} is left out if it has no value.",
    )
    history = forms.BooleanField(
        required=False, label="In a conversation, send the earlier turns before each new one"
    )

    def __init__(
        self, request: PageRequest, saved: RequestSpec, protocol: WireProtocol, **kwargs: Any
    ) -> None:
        self.saved, self.protocol = saved, protocol
        super().__init__(request, initial=_initial(saved, protocol.name), **kwargs)

    def prepare(self) -> None:
        kinds = KINDS | ({"none": "The case's input"} if self.protocol.takes_prompt else {})
        if not self.protocol.takes_prompt and self.saved.prompt is None:
            del kinds["prompt"]
        self.fields["kind"].choices = list(kinds.items())  # type: ignore[attr-defined]

    @property
    def rows(self) -> dict[str, Any]:
        """The lists as they were posted, else as they are saved."""
        if self.is_bound:
            pairs = {key: posted_pairs(self.data, key) for key in PAIRS}
            return pairs | {"columns": posted_columns(self.data)}
        pairs = {key: pair_rows(getattr(self.saved, key)) for key in PAIRS}
        return pairs | {"columns": column_rows(self.saved)}

    def examples(self) -> dict[str, str]:
        """The typed message as the kinds of body that the saved request does not have."""
        if self.saved.tool is not None or self.saved.body is not None or self.saved.jsonata:
            return {}
        prompt, system = (
            self.fields[key].to_python(self[key].data) or "" for key in ("prompt", "system")
        )
        body = starter_body(
            self.protocol.name, prompt or PROMPT, system if system.strip() else None
        )
        return dict.fromkeys(("body", "jsonata"), json.dumps(body, indent=2, ensure_ascii=False))

    def draft(self) -> RequestSpec:
        """The request as it was typed. Raises InvalidInput for what can't even be read."""
        self.is_valid()
        values = self.cleaned_data
        kind = "arguments" if self.saved.tool is not None else values.get("kind") or "none"
        shown = ("method", "path", "kind", "system", kind)
        problems = [
            Problem(str(self.errors[key][0]), (key,)) for key in shown if key in self.errors
        ]
        if problems or (problems := self._repeated_keys(kind)):
            raise InvalidInput(*problems)
        document = {
            "name": self.saved.name,
            "columns": self._columns(),
            "bindings": self._bindings(),
        }
        if self.saved.tool is not None:
            document |= {"tool": self.saved.tool, "arguments": values["arguments"]}
        else:
            document |= self._http_parts(kind)
        return convert_document({k: v for k, v in document.items() if v is not None}, RequestSpec)

    def _http_parts(self, kind: str) -> dict[str, Any]:
        values = self.cleaned_data
        is_default = values["method"] in ("", "POST") and self.saved.method is None
        parts = {
            "method": None if is_default else values["method"] or None,
            "path": values["path"] or None,
            "query": self._mapping("query"),
            "headers": self._mapping("headers"),
            "history": values["history"] or not self.protocol.takes_prompt,
        }
        if kind in ("prompt", "none") and values["system"].strip() and self.protocol.takes_prompt:
            parts["system"] = values["system"]
        if kind == "body" and values["body"] is None:
            raise InvalidInput(Problem("The body is empty.", ("body",)))
        if kind != "none":
            parts[kind] = self._mapping(kind) if kind in PAIRS else values[kind]
        return parts

    def _mapping(self, key: str) -> dict[str, Any]:
        """A value that was not touched keeps its type, such as a number or a list from a file."""
        saved = getattr(self.saved, key) or {}
        shown = dict(pair_rows(saved))
        return {
            name: saved[name] if shown.get(name) == text else text
            for name, text in posted_pairs(self.data, key)
        }

    def _repeated_keys(self, kind: str) -> list[Problem]:
        problems = []
        for key in ("query", "headers", "columns", *([kind] if kind in PAIRS else [])):
            names = [row[0] for row in self.rows[key]]
            if "" in names:
                problems.append(Problem("A row has no name.", (key,)))
            elif repeated := next((name for name in names if names.count(name) > 1), None):
                problems.append(Problem(f"'{repeated}' is listed twice.", (key,)))
        return problems

    def _columns(self) -> dict[str, Any]:
        return {
            name: {"expression": expression, "type": kind} if kind else expression
            for name, expression, kind in posted_columns(self.data)
        }

    def _bindings(self) -> dict[str, Any]:
        columns = (self.data.getlist(f"variable_{key}") for key in ("name", "source", "constant"))  # type: ignore[attr-defined]
        bindings = {
            name: binding_from(source, constant, self.saved.bindings.get(name))
            for name, source, constant in zip(*columns, strict=False)
        }
        return {name: binding for name, binding in bindings.items() if binding}


def _initial(saved: RequestSpec, protocol: str) -> dict[str, Any]:
    """The kinds of body that are not in use start from the same message, as examples."""
    example = starter_body(protocol, saved.prompt or PROMPT, saved.system)
    body = example if saved.body is None else saved.body
    return {
        "method": (saved.method or "POST").upper(),
        "path": saved.path,
        "kind": next(iter(saved.body_kinds), "none"),
        "system": saved.system,
        "prompt": saved.prompt or PROMPT,
        "body": body,
        "jsonata": saved.jsonata or json.dumps(body, indent=2, ensure_ascii=False),
        "arguments": saved.arguments,
        "history": saved.history,
    }
