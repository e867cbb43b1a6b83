"""JSONata, bounded in time, depth, memory and output size."""

from evalsite.sandbox import SandboxError as ExpressionError
from suites.expressions.compiling import Expression, compile_expression

__all__ = ["Expression", "ExpressionError", "compile_expression"]
