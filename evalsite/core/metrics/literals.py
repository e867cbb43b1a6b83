"""Lists and objects that arrive as text: in JSON, or as Python, pandas and NumPy print them."""

import ast
import json
import re
import warnings
from typing import Any

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\w.+-]+|\S""", re.DOTALL)
# A tuple or a set counts only if it holds text: (3, 5) and {1, 2} are ordinary answers.
_OPENING = re.compile(r"""\[|(?:np\.)?array\(|[({]\s*['"]|\{\s*}""")
_WORDS = {"true": True, "false": False, "null": None, "nan": None}


def unfenced(text: str) -> str:
    """What is inside, if the text is one Markdown code block."""
    block = re.fullmatch(r"(?s)```\w*+[ \t]*+(?:\r?\n|(?=[{\[]))(.*)```", text.strip())
    return block[1] if block else text


def read_literal(text: str) -> Any:
    """The list or the object that the text spells, or else the text. Nothing is executed."""
    bare = unfenced(text).strip()
    if not _OPENING.match(bare) or not bare.endswith(("]", ")", "}")):
        return text
    try:
        return json.loads(bare)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python doesn't know
            value = _value(ast.parse(_with_commas(bare), mode="eval").body)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return text
    return value if isinstance(value, list | dict) else text


def _with_commas(text: str) -> str:
    """NumPy puts none between items, and Python would read ['a' 'b'] as ['ab']."""
    tokens: list[str] = []
    for token in _TOKEN.findall(text):
        ends_value = tokens and tokens[-1] not in ("[", "(", "{", ",", ":", "=")
        if ends_value and token not in ("]", ")", "}", ",", ":", "=", "("):
            tokens.append(",")
        tokens.append(token)
    return "".join(tokens)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            return {str(_value(k)): _value(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(ast.Name("array") | ast.Attribute(ast.Name("np")), [inner]):
            return _value(inner)
        case ast.Name(word) if word in _WORDS:
            return _WORDS[word]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Constant(str() | int() | float() | None as constant):
            return constant
    raise ValueError("Not a literal")
