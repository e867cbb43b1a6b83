"""Numbers as people read them. An unknown one is a dash, never 0."""

from typing import Any

from django import template

register = template.Library()
UNKNOWN = "—"


def _known(value: Any) -> bool:
    return isinstance(value, int | float)


@register.filter
def number(value: Any, places: int = 0) -> str:
    return f"{value:,.{places}f}" if _known(value) else UNKNOWN


@register.filter
def percent(share: Any, places: int = 1) -> str:
    return f"{share:.{places}%}" if _known(share) else UNKNOWN


@register.filter
def usd(amount: Any) -> str:
    if not _known(amount):
        return UNKNOWN
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


@register.filter
def milliseconds(length: Any) -> str:
    if not _known(length):
        return UNKNOWN
    if length < 999.5:
        return f"{length:.0f} ms"
    if length < 59_950:
        return f"{length / 1000:.1f} s"
    minutes, seconds = divmod(round(length / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"
