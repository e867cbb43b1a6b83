"""JSONata, bounded in time, depth, memory and output size."""

from suites.expressions.compiling import Expression, compile_expression
from suites.expressions.sandbox import ExpressionError

__all__ = ["Expression", "ExpressionError", "compile_expression"]
