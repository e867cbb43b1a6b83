"""The response columns that an imported row gave itself."""

import msgspec

from evalsite.core.transcript import PlayedStep

# The key of `sent` under which a step keeps the columns that its row gave.
GIVEN = "imported_columns"


def with_given_columns(steps: list[PlayedStep]) -> list[PlayedStep]:
    """A value that a row gave stands, whatever the column's expression finds in the reply."""
    return [_with_given(step) for step in steps]


def _with_given(step: PlayedStep) -> PlayedStep:
    given = (step.sent or {}).get(GIVEN)
    if not isinstance(given, dict):
        return step
    settled = tuple(f"Column '{name}':" for name in given)
    warnings = [each for each in step.warnings if not each.startswith(settled)]
    return msgspec.structs.replace(step, columns=step.columns | given, warnings=warnings)
