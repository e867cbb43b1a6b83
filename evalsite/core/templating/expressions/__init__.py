"""JSONata, bounded in time, depth, memory and output size."""

from evalsite.core.sandbox import SandboxError as ExpressionError
from evalsite.core.templating.expressions.compiling import Expression, compile_expression

__all__ = ["Expression", "ExpressionError", "compile_expression"]
