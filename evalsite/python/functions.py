"""A user's function: how it is found, what it takes, and how its result is read."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import math
import re
import sys
import threading
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType, NoneType, UnionType
from typing import Any

import msgspec

from evalsite.core.functions.signature import Parameter, Signature
from evalsite.core.metrics.interface import JudgedMetric, Metric, NotScorable, Value
from evalsite.core.metrics.spec import is_output_name
from evalsite.errors import InvalidInput, suggest
from evalsite.python.values import Reply, jsonable

_JSON_TYPES = {str: "string", int: "number", float: "number", bool: "boolean"}
_JSON_TYPES |= {list: "array", dict: "object"}
_loading = threading.RLock()


class BadResult(Exception):
    """The function returned something that we can't use. Its traceback would be ours alone."""


class Function:
    """A callable, or a `Metric` class or instance."""

    def __init__(self, given: Any, config: dict[str, Any] | None = None) -> None:
        if isinstance(given, type) and issubclass(given, Metric):
            given = _configured(given, config or {})
        elif config and not isinstance(given, Metric):
            raise InvalidInput("A function has no `config`. Bind a constant under `inputs`.")
        self.metric = given if isinstance(given, Metric) else None
        self._callable: Callable[..., Any] = self.metric.score if self.metric else given
        if not callable(self._callable):
            raise InvalidInput(f"This is a {type(given).__name__}, not a function.")
        self.is_judged = isinstance(given, JudgedMetric)
        self.is_async = inspect.iscoroutinefunction(self._callable)
        try:
            parameters = list(inspect.signature(self._callable).parameters.values())
        except ValueError:
            raise InvalidInput("Its parameters can't be told. Wrap it in a function.") from None
        self._takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._parameters = [
            each
            for each in parameters[1 if self.is_judged else 0 :]
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ]

    def call(self, arguments: dict[str, Any], *first: Any) -> Any:
        """A parameter that has neither a value nor a default gets None."""
        positional, named = list(first), dict(arguments)
        for each in self._parameters:
            default = None if each.default is each.empty else each.default
            if each.kind is each.POSITIONAL_ONLY:
                positional.append(named.pop(each.name, default))
            elif each.default is each.empty:
                named.setdefault(each.name, None)
        return self._callable(*positional, **named)

    def signature(self, folder: str, role: str) -> Signature:
        code = _code_of(self._callable)
        hints = _hints(code)
        returned = _options(hints.get("return", Any))
        signature = Signature(
            parameters=[_parameter(each, hints.get(each.name, Any)) for each in self._parameters],
            takes_all=self._takes_all,
            description=" ".join(((self.metric or code).__doc__ or "").split())[:500],
            digest=self._digest(code),
            folder=folder,
            gives_columns=not all(_json_type(each) or each is NoneType for each in returned),
            judged=self.is_judged,
        )
        for each in signature.parameters if role == "tool" else ():
            from evalsite.core.metrics.schemas import expanded

            # A model is told more of an argument than its kind.
            with suppress(TypeError):
                each.schema = msgspec.json.schema(hints.get(each.name, Any))
                each.schema = expanded(each.schema) if "$defs" in each.schema else each.schema
        if outputs := getattr(self.metric, "outputs", None):
            from evalsite.core.metrics.declarations import output_schema

            signature.output_schema = output_schema(outputs)
        return signature

    def _digest(self, code: Any) -> str:
        try:
            source = inspect.getsource(code)
        except (OSError, TypeError):  # it was typed at a prompt
            source = repr(getattr(getattr(code, "__code__", None), "co_code", ""))
        defaults = [p.default for p in self._parameters if isinstance(p.default, str | int | float)]
        settings = repr([self.metric, defaults])
        text = source + re.sub(" at 0x[0-9a-f]+", "", settings)
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def name_of(given: Any) -> str:
    if isinstance(given, Metric) or (isinstance(given, type) and issubclass(given, Metric)):
        return getattr(given, "id", None) or getattr(given, "__name__", type(given).__name__)
    while isinstance(given, functools.partial):
        given = given.func
    return getattr(given, "__name__", type(given).__name__).strip("<>")


def _configured(metric: type[Metric], config: dict[str, Any]) -> Metric:
    try:
        configured = msgspec.convert(config, metric)
        configured.check()
    except (msgspec.ValidationError, NotScorable) as error:
        raise InvalidInput(f"Its config doesn't fit: {str(error).rstrip('.')}.") from None
    return configured


def _code_of(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.unwrap(function) if inspect.isroutine(function) else type(function).__call__


def _hints(code: Any) -> dict[str, Any]:
    """One by one, so that a name that was imported only for type checkers spoils no other."""
    hints: dict[str, Any] = {}
    for name, hint in getattr(code, "__annotations__", {}).items():
        with suppress(Exception):
            holder = type("Holder", (), {"__annotations__": {name: hint}})
            hints |= typing.get_type_hints(holder, getattr(code, "__globals__", {}))
    return hints


def _options(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def _json_type(hint: Any) -> str | None:
    return _JSON_TYPES.get(typing.get_origin(hint) or hint)


def _parameter(parameter: inspect.Parameter, hint: Any) -> Parameter:
    options = [each for each in _options(hint) if each is not NoneType]
    schema: dict[str, Any] = {}
    if len(options) == 1 and (kind := _json_type(options[0])):
        schema = {"type": kind}
        if kind == "array" and typing.get_args(options[0]) == (str,):
            schema["items"] = {"type": "string"}
    takes_none = not schema or NoneType in _options(hint)
    return Parameter(parameter.name, schema, parameter.default is not parameter.empty, takes_none)


def load(reference: str, folder: str) -> Any:
    """`agent.py:shop`, or `package.module:shop`."""
    place, _, name = reference.rpartition(":")
    if not (place and name):
        raise InvalidInput("Name a file and a function in it, as in `agent.py:shop`.")
    with _loading:
        if folder not in sys.path:
            sys.path.insert(0, folder)
        found: Any = _module(place, Path(folder))
    for part in name.split("."):
        if not hasattr(found, part):
            raise InvalidInput(f"{place} has no '{name}'.{suggest(part, dir(found))}")
        found = getattr(found, part)
    return found


def _module(place: str, folder: Path) -> ModuleType:
    if not place.endswith(".py"):
        return importlib.import_module(place)
    file = (folder / place).resolve()
    if not file.is_file():
        beside = (each.name for each in file.parent.glob("*.py"))
        raise InvalidInput(f"There is no file {file}.{suggest(file.name, beside)}")
    spare = f"{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    for name in (file.stem, "__main__", spare):
        loaded = getattr(sys.modules.get(name), "__file__", None)
        if loaded and Path(loaded).resolve() == file:
            return sys.modules[name]
    if str(file.parent) not in sys.path:  # as if it were run, so that it finds its neighbours
        sys.path.insert(0, str(file.parent))
    name = spare if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def read_answer(result: Any, earlier_turns: int) -> dict[str, Any]:
    """What a target returned, for the channel."""
    if hasattr(result, "all_messages") or hasattr(result, "to_input_list"):  # a framework's result
        text = result.output if hasattr(result, "all_messages") else result.final_output
        result = Reply(text, messages=result)
    if not isinstance(result, Reply):
        return {"value": _json(result, "The function's result")}
    answer: dict[str, Any] = {"value": _json(result.text, "The Reply's `text`")}
    if result.messages is not None:
        from evalsite.python.messages import read_messages

        try:
            recorded = read_messages(result.messages, earlier_turns)
        except TypeError as error:
            raise BadResult(f"In the Reply: {error}") from None
        answer |= _json(recorded, "The Reply's `messages`")
        if result.text is None:
            answers = [each for each in recorded.messages if each["role"] == "assistant"]
            answer["value"] = answers[-1]["content"] if answers else ""
    if result.columns is not None:
        if not isinstance(result.columns, Mapping):
            raise BadResult("The Reply's `columns` must be a mapping from names to values.")
        answer["columns"] = _json(result.columns, "The Reply's `columns`")
    for name in ("input_tokens", "output_tokens", "cost"):
        if (figure := getattr(result, name)) is not None:
            answer[name] = _figure(name, figure)
    return answer


def read_result(result: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """What a tool returned, and the state as it has left it."""
    state = {"state": _json(arguments["state"], "The state")} if "state" in arguments else {}
    return {"value": _json(result, "The tool's result"), **state}


def _figure(name: str, figure: Any) -> float:
    with suppress(TypeError, ValueError):
        if not isinstance(figure, str | bool) and 0 <= float(figure) <= 1e9:
            return float(figure) if name == "cost" else round(float(figure))
    raise BadResult(f"The Reply's `{name}` must be a number from 0 up, not {figure!r:.50}.")


def read_scores(result: Any) -> dict[str, Any]:
    """What a metric returned, for the channel. None skips the step, or one output."""
    given = result if isinstance(result, Mapping) else {"score": result}
    for name in given:
        if not is_output_name(name):
            raise BadResult(f"{name!r:.50} can't be the name of an output.")
    outputs = {str(name): _score(each) for name, each in given.items() if each is not None}
    return {"outputs": outputs}


def _score(given: Any) -> dict[str, Any]:
    if isinstance(given, NotScorable):
        return {"error": str(given), "details": _json(given.details, "A detail")}
    number, details = (given.value, given.details) if isinstance(given, Value) else (given, {})
    if isinstance(details, str):
        details = {"reason": details}
    if not isinstance(details := _json(details or {}, "A detail"), dict):
        raise BadResult("A Value's `details` must be a mapping.")
    if getattr(number, "shape", None) == ():  # NumPy, PyTorch
        number = typing.cast(Any, number).item()
    if isinstance(number, int | float) and math.isfinite(number):
        return {"value": number if isinstance(number, bool) else float(number), "details": details}
    expected = "a bool, a number from 0 to 1, a Value, a mapping of these, or None"
    return {"error": f"The function returned {number!r:.50}, not {expected}.", "details": details}


def _json(value: Any, what: str) -> Any:
    try:
        return jsonable(value)
    except TypeError as error:
        raise BadResult(f"{what} can't be stored: {error}.") from None
