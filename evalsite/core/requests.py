"""One request of a suite, compiled: it turns a case's values into a call."""

import re
from collections.abc import Collection
from typing import Any

from msgspec import UNSET

from evalsite.core.cases.conversations import INPUT
from evalsite.core.cases.values import CaseValue
from evalsite.core.protocols import WireProtocol, protocol_for
from evalsite.core.spec import RequestSpec, column_origins
from evalsite.core.targets.calls import Call
from evalsite.core.targets.credentials import REFERENCE, REQUEST_PARTS, reference, rewritten
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.jsonata import JsonataTemplate
from evalsite.core.templating.messages import (
    message_content,
    messages_of,
    respell_content,
    with_text_content,
)
from evalsite.core.templating.placeholders import LEFT_OUT, RenderError
from evalsite.core.templating.templates import Render, TemplateCompiler, Values
from evalsite.core.templating.values import Attachment, Spelled, as_json, preview
from evalsite.core.transcript import Message
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text

TEMPLATE_KEYS = (
    *("path", "query", "headers", "system", "prompt"),
    *("body", "form", "multipart", "arguments"),
)
_NOT_JSON = frozenset((Attachment, Spelled))
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")


class CompiledRequest:
    """Check `problems` before building calls: a part with a mistake is left out."""

    def __init__(
        self, spec: RequestSpec, fields: Collection[str], columns: Collection[str]
    ) -> None:
        self.spec = spec
        self._fields, self._columns = fields, columns
        compiler = TemplateCompiler({*fields, *columns, *spec.bindings})
        self._parts = _compile_parts(spec, compiler)
        self.jsonata = _compile_jsonata(spec, compiler)
        self.placeholders = compiler.placeholders
        self.problems = compiler.problems
        names = dict.fromkeys(placeholder.name for _, placeholder in self.placeholders)
        self.variables = list(names)
        if self.jsonata:
            names |= dict.fromkeys(sorted(self.jsonata.variables - {"data"}))
        self._has_spelled_default = any(
            each.has_spelled_default or each.path for _, each in self.placeholders
        )
        self._sources = [(name, *self._source_of(name, columns)) for name in names]

    def _source_of(self, name: str, columns: Collection[str]) -> tuple[str, Any]:
        binding = self.spec.bindings.get(name)
        if binding is None:
            # In JSONata, `$name` is always a column: fields are under `$data`.
            is_field = name in self.variables and (name in self._fields or name not in columns)
            return ("data" if is_field else "response"), name
        kind = next(
            (k for k in ("data", "response") if getattr(binding, k) is not UNSET), "constant"
        )
        if isinstance(binding.written, str):
            return kind, Spelled(binding.constant, binding.written)
        return kind, getattr(binding, kind)

    def can_vary(self, variable: str) -> bool:
        """Whether it takes its value from the case or from a reply."""
        kind, key = self._source_of(variable, self._columns)
        return kind == "response" or (kind == "data" and key in self._fields)

    def sends_input(self, protocol: WireProtocol) -> bool:
        has_body = (self.spec.method or "POST").upper() not in ("GET", "HEAD", "DELETE")
        return protocol.is_chat and has_body and not self.spec.body_kinds

    @property
    def fields_in_placeholders(self) -> list[str]:
        return [key for _, kind, key in self._sources if kind == "data"]

    def fields_read(self, target: TargetSpec) -> set[str]:
        protocol, read = protocol_for(target, self.spec.path), set(self.fields_in_placeholders)
        if self.sends_input(protocol):
            read.add(INPUT)
        read.update(protocol.fields_read(target, self._fields, self.spec.prompt is not None))
        for first, *rest in self.jsonata.expression.reads if self.jsonata else ():
            if first == "$data":
                read.update(rest or self._fields)
        return read

    def values(self, data: Values, columns: Values) -> Values:
        values = {}
        for name, kind, key in self._sources:
            if kind == "constant":
                values[name] = key
            elif kind == "data":
                if key in data:
                    values[name] = data[key]
            elif columns.get(key) is not None:
                values[name] = columns[key]
        return values

    async def build(
        self, values: Values, data: Values, columns: Values, target: TargetSpec
    ) -> Call:
        """Raises RenderError or ExpressionError."""
        protocol = protocol_for(target, self.spec.path)
        parts = {
            name: part
            for name, render in self._parts.items()
            if (part := render(values)) is not LEFT_OUT
        }
        if not protocol.has_bodies:
            return protocol.call_for(target, data, _said(parts, protocol))
        call = Call(method=self.spec.method and self.spec.method.upper(), path=parts.get("path"))
        if "query" in parts:
            call.query = as_json(parts["query"], texts=True)
        if "headers" in parts:
            call.headers = _headers(parts["headers"])
        if self.spec.tool is not None:
            call.tool, call.arguments = self.spec.tool, _arguments(parts.get("arguments", {}))
        elif self.spec.form is not None:
            call.form = as_json(parts.get("form", {}), texts=True)
        elif self.spec.multipart is not None:
            call.form, call.files = _multipart(parts.get("multipart", {}))
        else:
            if self.jsonata:
                parts["body"] = await self._evaluate(self.jsonata, values, data, columns)
            call.json = self._json(parts, data, protocol)
            if self._has_spelled_default or not _NOT_JSON.isdisjoint(map(type, values.values())):
                call.json = as_json(call.json)
        return call

    async def _evaluate(
        self, jsonata: JsonataTemplate, values: Values, data: Values, columns: Values
    ) -> Any:
        bound = {name: as_json(values[name]) for name in self.spec.bindings if name in values}
        if spelled := [each for each in data.values() if isinstance(each, Spelled)]:
            data = as_json(data)
        body = await jsonata.render(values, columns | bound | {"data": data})
        spelled += [each for each in values.values() if isinstance(each, Spelled)]
        if spelled and isinstance(body, dict):
            respell_content(body, spelled)
        if not isinstance(body, dict | list):
            found = "nothing" if body is None else preview(body)
            raise RenderError(f"The JSONata body must give an object, but gave {found}.")
        return body

    def _json(self, parts: Values, data: Values, protocol: WireProtocol) -> Any:
        if not protocol.is_chat:
            return parts.get("body")
        if "body" in parts:
            if isinstance(parts["body"], Spelled):
                parts["body"] = parts["body"].value
            if not isinstance(parts["body"], dict):
                raise RenderError(f"The body must be an object, but is {preview(parts['body'])}.")
            return with_text_content(parts["body"], protocol)
        if "prompt" in parts:
            messages = [{"role": "user", "content": message_content(parts["prompt"], protocol)}]
        elif self.sends_input(protocol):
            messages = messages_of(data.get(INPUT))
        else:
            return None
        if parts.get("system"):
            messages = [{"role": "system", "content": parts["system"]}, *messages]
        return protocol.body_for(messages)


def _said(parts: Values, protocol: WireProtocol) -> list[Message]:
    return [
        Message(role, as_json(message_content(parts[key], protocol)))
        for role, key in (("system", "system"), ("user", "prompt"))
        if parts.get(key) is not None
    ]


def _compile_parts(spec: RequestSpec, compiler: TemplateCompiler) -> dict[str, Render]:
    ways = {"path": compiler.url_path, "system": compiler.text, "prompt": compiler.content}
    # A reference to a secret is escaped, and so reaches the target's client, which fills it in.
    sent_as_written = rewritten(
        {key: getattr(spec, key) for key in REQUEST_PARTS},
        lambda place, text: REFERENCE.sub(lambda found: "\\" + reference(found[1]), text),
    )
    return {
        key: ways.get(key, compiler.value)(sent_as_written.get(key, template), (key,))
        for key in TEMPLATE_KEYS
        if (template := getattr(spec, key)) is not None and (template != {} or key == "body")
    }


def _compile_jsonata(spec: RequestSpec, compiler: TemplateCompiler) -> JsonataTemplate | None:
    if spec.jsonata is None:
        return None
    try:
        template = JsonataTemplate(spec.jsonata, compiler.known)
    except InvalidInput as error:
        compiler.note(error, ("jsonata",))
        return None
    compiler.placeholders += [(("jsonata",), each) for each in template.placeholders]
    return template


def _headers(mapping: Values) -> dict[str, str]:
    headers = {
        name: as_text(as_json(value, texts=True))
        for name, value in mapping.items()
        if value is not None
    }
    for name, value in headers.items():
        if control := _CONTROL.search(name + value):
            what = "a line break" if control[0] in "\r\n" else "a control character"
            raise RenderError(f"The header {name!r} can't hold {what}, as {preview(value)} does.")
    return headers


def _arguments(arguments: Any) -> dict[str, Any]:
    if not isinstance(arguments := as_json(arguments), dict):
        raise RenderError(f"A tool's arguments must be an object, but are {preview(arguments)}.")
    return arguments


def _multipart(mapping: Values) -> tuple[Values, dict[str, Any]]:
    files = {
        name: (item.filename, item.content_type, item.content)
        for name, item in mapping.items()
        if isinstance(item, Attachment)
    }
    return {
        name: as_json(item, texts=True) for name, item in mapping.items() if name not in files
    }, files


def with_spellings(data: Values, case: CaseValue) -> Values:
    """One turn's values, of which those that the user wrote in a way of their own are `Spelled`."""
    return data | {
        name: Spelled(value, text)
        for name, value in data.items()
        if (text := case.spelling_of(name, value))
    }


def compile_chain(requests: list[RequestSpec], fields: Collection[str]) -> list[CompiledRequest]:
    columns = column_origins(requests)
    return [CompiledRequest(request, fields, columns) for request in requests]
