"""The sidebar, and what every template can read."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from django.urls import NoReverseMatch

from evalsite import __version__
from evalsite.accounts.scope import Scope

# Heading, then each page's label, URL name and icon.
SECTIONS = {
    "Evaluate": [
        ("Home", "project-home", "house"),
        ("Suites", "suite-list", "flask-conical"),
        ("Runs", "run-list", "circle-play"),
        ("Live traffic", "live", "activity"),
        ("Run configurations", "run-config-list", "sliders-horizontal"),
        ("Review", "review-list", "clipboard-check"),
    ],
    "Library": [
        ("Datasets", "dataset-list", "database"),
        ("Targets", "target-list", "crosshair"),
        ("Evaluators", "evaluator-list", "scale"),
        ("Metrics", "metric-list", "ruler"),
    ],
    "Project": [
        ("Members", "member-list", "users"),
        ("API keys", "key-list", "key-round"),
        ("Audit log", "audit-list", "history"),
        ("Settings", "project-settings", "settings"),
    ],
}
OWNERS_ONLY = {"audit-list", "project-settings"}


@dataclass(frozen=True)
class Item:
    section: str
    label: str
    url: str
    icon: str


def shell_context(request: HttpRequest) -> dict[str, Any]:
    scope = getattr(request, "scope", None)
    items = nav_items(scope) if scope else []
    around = [item for item in items if request.path.startswith(item.url)]
    # Every address begins with the home page's.
    around = around[1:] if around and request.path != around[0].url else around
    return {
        "caller": getattr(request, "caller", None),
        "scope": scope,
        "project": scope and scope.project,
        "nav_items": items,
        "nav_current": max(around, key=lambda item: len(item.url), default=None),
        "evalsite_version": __version__,
    }


def nav_items(scope: Scope) -> list[Item]:
    items = []
    for section, pages in SECTIONS.items():
        for label, name, icon in pages:
            if scope.can_manage or name not in OWNERS_ONLY:
                try:
                    items.append(Item(section, label, scope.url(name), icon))
                except NoReverseMatch:
                    continue
    return items
