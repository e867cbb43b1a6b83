"""What playing a trial gives."""

from typing import Any

from msgspec import Struct


class StepError(Struct):
    cause: str
    message: str
    fatal: bool = False  # no other trial can succeed either: a wrong key, a spent quota


class PlayedStep(Struct, kw_only=True):
    """One request in one turn.

    `columns` holds the latest value of every column so far, those of earlier requests included.
    A request that reads no per-turn field is sent once, as turn 0.
    """

    request: int = 0
    turn: int = 0
    sent: dict[str, Any] | None = None
    status: int | None = None
    body: Any = None
    columns: dict[str, Any] = {}
    warnings: list[str] = []
    refused: bool = False
    cut_off: bool = False
    latency_ms: float | None = None
    first_token_ms: float | None = None
    attempts: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    error: StepError | None = None
