"""Small pieces of HTML that both templates and grid columns use."""

import json
import re
from datetime import datetime
from functools import cache
from typing import Any

from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from lucide.templatetags.lucide import lucide

from evalsite.jsontext import storable

NOTHING = mark_safe('<span class="muted">—</span>')

# Words of the product, with their tone and an icon, so that colour is never the only sign.
STATUSES = {
    **dict.fromkeys(("pass", "passed", "valid", "active", "ok", "scored"), ("good", "check")),
    **dict.fromkeys(("fail", "failed", "invalid", "error"), ("bad", "x")),
    **dict.fromkeys(("incomplete", "warning", "flaky", "expired"), ("warn", "triangle-alert")),
    **dict.fromkeys(("cancelled", "revoked", "skipped"), ("neutral", "ban")),
    "completed": ("neutral", "check"),
    "better": ("good", "trending-up"),
    "worse": ("bad", "trending-down"),
    "undecided": ("neutral", "equal-approximately"),
    "learning": ("info", "hourglass"),
    "steady": ("good", "check"),
    "dropped": ("bad", "trending-down"),
    "pending": ("neutral", "clock"),
    "running": ("info", "loader-circle"),
    "cancelling": ("warn", "loader-circle"),
    "private": ("neutral", "lock"),
    "public": ("info", "users"),
}
_LABELS = {"undecided": "Could not tell"}
_JSON_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(:)?|(true|false|null)|(-?\d[\d.eE+-]*)')
MAX_HIGHLIGHTED = 200_000


@cache
def icon(name: str) -> SafeString:
    """An icon of https://lucide.dev, hidden from screen readers."""
    return mark_safe(lucide(name, size=16, aria_hidden="true", **{"class": f"icon icon-{name}"}))


def badge(text: Any, tone: str = "neutral", icon_name: str = "") -> SafeString:
    """Tones: neutral, accent, info, good, warn, bad."""
    sign = icon(icon_name) if icon_name else ""
    return format_html('<span class="badge {}">{}{}</span>', tone, sign, text)


def status_badge(word: str | None, label: str = "") -> SafeString:
    if not word:
        return NOTHING
    tone, icon_name = STATUSES.get(word, ("neutral", ""))
    return badge(label or _LABELS.get(word) or word.replace("_", " ").capitalize(), tone, icon_name)


def moment(at: datetime | None) -> SafeString:
    """A recent time as its age, an older one as its date, and the exact time on hover."""
    if at is None:
        return NOTHING
    local = timezone.localtime(at)
    minutes = (timezone.now() - at).total_seconds() // 60
    if not -1 <= minutes < 24 * 60:
        text = f"{local.day} {local:%b %Y}"
    elif minutes >= 60:
        text = f"{minutes // 60:.0f} h ago"
    else:
        text = f"{minutes:.0f} min ago" if minutes >= 1 else "just now"
    exact = f"{local:%Y-%m-%d %H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', at.isoformat(), exact, text)


def highlighted_json(value: Any) -> SafeString:
    text = storable(json.dumps(value, indent=2, ensure_ascii=False, default=str))
    if len(text) > MAX_HIGHLIGHTED:
        return escape(text)
    # Between the tokens there is only JSON's punctuation, which needs no escaping.
    return mark_safe(_JSON_TOKEN.sub(_highlighted_token, text))


def _highlighted_token(match: re.Match[str]) -> str:
    string, colon, constant, number = match.groups()
    kind = "key" if colon else "string" if string else "constant"
    return f'<span class="tok-{kind}">{escape(string or constant or number)}</span>{colon or ""}'
