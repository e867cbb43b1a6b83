"""Tells a target that no call can reach from one that fails now and then."""

from typing import Generic, TypeVar

from suites.steps import StepError

T = TypeVar("T")

# A few cases may be refused for reasons of their own, so one failure proves nothing.
FAILURES_AT_THE_START = 3
FAILURES_AFTER_A_SUCCESS = 20
SHUTS_OUT = ("auth", "unreachable")


class Breaker(Generic[T]):
    """Holds back failures that may be the target's and not the case's, until that is clear.

    If the breaker trips they are never stored, so resuming the run plays those trials again.
    """

    def __init__(self, *, has_answered: bool) -> None:
        self._has_answered = has_answered
        self._held: list[T] = []
        self._last_error: StepError | None = None
        self.tripped_by: StepError | None = None

    def admit(self, result: T, error: StepError | None) -> list[T]:
        """Returns the results that may now be stored."""
        if error is None:
            self._has_answered = True
            return [*self._release(), result] if self._held else [result]
        if error.cause in SHUTS_OUT:
            self._held.append(result)
            self._last_error = error
            if len(self._held) >= self._patience(error):
                self._trip(error)
        elif error.fatal:
            self._trip(error)
        else:
            return [result]
        return []

    def close(self) -> list[T]:
        """No more trials will come: what is still held back is an ordinary error, or trips."""
        if self._held and not self._has_answered and self._last_error:
            self._trip(self._last_error)
        return self._release()

    def _patience(self, error: StepError) -> int:
        if self._has_answered:
            return FAILURES_AFTER_A_SUCCESS
        return 1 if error.cause == "unreachable" else FAILURES_AT_THE_START

    def _trip(self, error: StepError) -> None:
        self.tripped_by = self.tripped_by or error
        self._held = []

    def _release(self) -> list[T]:
        held, self._held = self._held, []
        return [] if self.tripped_by else held
