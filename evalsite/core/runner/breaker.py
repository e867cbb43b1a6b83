"""Tells a target or a judge that no call can reach from one that fails now and then."""

from typing import Generic, TypeVar

from evalsite.core.transcript import StepError

T = TypeVar("T")

# A few cases may be refused for reasons of their own, so one failure proves nothing.
FAILURES_AT_THE_START = 3
FAILURES_AFTER_A_SUCCESS = 20
SHUTS_OUT = ("auth", "unreachable")
# A judge gets the same kind of request for every case, so these are not a case's fault either.
JUDGE_IS_AWAY = ("not_found", "redirect", "connection", "service", "server_error", "timeout")
# Playing gets this far ahead of a judge that has yet to show that it answers, and no further.
HEAD_START = 40


def _shuts_out(error: StepError) -> bool:
    """A toolset or the simulated user can be shut too."""
    return error.cause.rpartition(": ")[2] in SHUTS_OUT


class Breaker(Generic[T]):
    """Holds back failures that may be the target's and not the case's, until that is clear.

    If the breaker trips they are never stored, so resuming the run plays those trials again.
    `also` are causes that are held back only until the first answer.
    """

    def __init__(self, *, has_answered: bool, also: tuple[str, ...] = ()) -> None:
        self._also = also
        self._has_answered = has_answered
        self._held: list[T] = []
        self._last_error: StepError | None = None
        self.tripped_by: StepError | None = None
        self.dropped: list[T] = []

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def answered(self) -> list[T]:
        """Returns the results that were held back, and may now be stored."""
        self._has_answered = True
        return self._release()

    def admit(self, result: T, error: StepError | None) -> list[T]:
        """Returns the results that may now be stored."""
        if error is None:
            self._has_answered = True
            return [*self._release(), result] if self._held else [result]
        if _shuts_out(error) or (error.cause in self._also and not self._has_answered):
            self._held.append(result)
            self._last_error = error
            if len(self._held) >= self._patience(error):
                self._trip(error)
        elif error.fatal:
            self._held.append(result)
            self._trip(error)
        else:
            return [result]
        return []

    def close(self) -> list[T]:
        """No more trials will come: what is still held back is an ordinary error, or trips."""
        error = self._last_error
        if self._held and not self._has_answered and error and _shuts_out(error):
            self._trip(error)
        return self._release()

    def _patience(self, error: StepError) -> int:
        if self._has_answered or not _shuts_out(error):
            return FAILURES_AFTER_A_SUCCESS
        return 1 if error.cause.endswith("unreachable") else FAILURES_AT_THE_START

    def _trip(self, error: StepError) -> None:
        self.tripped_by = self.tripped_by or error
        self.dropped += self._held
        self._held = []

    def _release(self) -> list[T]:
        held, self._held = self._held, []
        if self.tripped_by:
            self.dropped += held
            return []
        return held
