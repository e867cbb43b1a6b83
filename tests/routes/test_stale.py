"""Sends every page's form as if it were out of date. Each must refuse, or say here why not."""

import pytest
from django.contrib.messages import get_messages
from django.db import transaction

from datasets.services import create_dataset
from evalsite.web import stale
from tests.fixtures.suites import add_target
from tests.routes.test_walk import AREAS, address, methods_of, noting_writes, rules_of, site_routes
from tests.tabs import Tab

NEEDS_NO_CHECK = {
    "It stores nothing": """home project-list project-home member-list key-list audit-list
        target-list target-detail target-test target-tools dataset-list dataset-detail
        dataset-export dataset-download dataset-file dataset-history dataset-version metric-list
        metric-detail evaluator-list evaluator-detail provider-list suite-list suite-download
        suite-cases suite-attach-preview suite-method-review suite-column-value suite-try
        suite-metric-choose suite-runs suite-trends suite-answers-blank run-list run-bulk-compare
        run-config-list run-config-detail run-detail run-fields run-setup run-export run-case
        run-step run-ended run-compare run-against-baseline run-review review-list review-detail
        review-labels review-export review-choose-run review-next swagger-ui
        run-side-by-side suite-agent suite-playground-cell live monitor-detail conversation-list
        conversation-detail""",
    "It only adds something": """project-create member-add key-create target-create
        target-discover target-duplicate dataset-create dataset-import-new dataset-copy case-add
        case-create case-copy evaluator-create provider-create suite-create suite-duplicate
        suite-cases-start suite-request-add suite-metric-add suite-answers run-config-create
        run-explain review-create
        answer-add-case monitor-create conversation-import conversation-add""",
    "It scores stored replies anew, in a new run": "run-rescore run-pairwise conversation-score",
    "It does the same whatever has changed": "key-revoke member-link provider-sync run-cancel",
    "It deletes only what had come when the page was opened": "conversation-delete",
    "Its address names the filter by its content": "suite-condition-remove",
    "It replaces what a file names, and shows nothing stored": "suite-upload review-import",
    "It imports only what it has previewed against the present version": "dataset-import",
    "It is about signing in": """account account_login account_logout sign-in-link
        openid_connect_login openid_connect_callback""",
}
EXEMPT = {name for names in NEEDS_NO_CHECK.values() for name in names.split()}
# These check outside `Seen`'s lock: the first in its service's, and the others overwrite nothing.
LOCK_ELSEWHERE = ("case-detail", "suite-run", "run-config-run", "run-rerun")
ALL_ROWS = {"select_all": "1"}
# What a user adds to the form before it would change anything.
TYPED = {
    "project-delete": {"name": "default"},
    "suite-attach": {"dataset": lambda project: _public_dataset(project).pk},
    "dataset-schema": {"description": "Changed"},
    "suite-condition": {"apply": "1"},
    "suite-retarget": {
        "next": "4",
        "target": lambda project: _service(project).pk,
        "method": "GET",
    },
    "suite-playground": {"step": ":save"},
    "review-item": {"verdict": "pass"},
}


def _public_dataset(project):
    return create_dataset(project, "attached", actor="tests")


def _service(project):
    return add_target(project, {"name": "service", "protocol": "http", "url": "http://127.0.0.1:9"})


def fault_of(name, url, view, client, project, locks):
    typed = {k: v(project) if callable(v) else v for k, v in TYPED.get(name, {}).items()}
    has_form = "GET" in methods_of(view)
    tab = Tab(client, url) if has_form else Tab(client, "/p/default/members/", "post-form")
    if "seen" not in tab.values:
        return "has no {% form_guard %}"
    with noting_writes() as writes:
        if has_form:
            tab.send(**typed, seen="outdated")
        else:
            tab.send(f"{url}{'&' if '?' in url else '?'}was=outdated", **ALL_ROWS, seen="outdated")
    if any("evalsite_cache" not in sql for sql in writes):
        return "writes all the same"
    toasts = " ".join(map(str, get_messages(tab.reply.wsgi_request)))
    if not (tab.changes if has_form else "has changed since" in toasts):
        return "does not say what has changed"
    if has_form and tab.send(**typed).changes:
        return "refuses again, though the user has been told"
    if "previewed" in tab.values:
        tab.send()
    if not (locks or name in LOCK_ELSEWHERE):
        return "checks and writes outside `saving()` or `unchanged()`"
    return None


@pytest.fixture
def locks(monkeypatch):
    taken, lock = [], stale._lock

    def noted(rows, **options):
        taken.append(rows)
        return lock(rows, **options)

    monkeypatch.setattr(stale, "_lock", noted)
    return taken


@pytest.mark.parametrize("area", AREAS)
def test_every_editing_route_refuses_a_stale_form(area, web_as, member, project, locks):
    known = {name: rest for name, *rest in site_routes()}
    member("editor")
    client, faults = web_as("owner"), []

    for name, rule in rules_of(area, project):
        parameters, view = known[name]
        if name.startswith("api:") or name in EXEMPT or "POST" not in methods_of(view):
            continue
        url = address(name, parameters, rule, project) + (f"?{rule.query}" if rule.query else "")
        with transaction.atomic():
            if fault := fault_of(name, url, view, client, project, locks):
                faults.append(f"{name} {fault}")
            transaction.set_rollback(True)
        locks.clear()
        client.cookies.pop("messages", None)

    assert not faults, "\n".join(faults)


def test_only_routes_that_exist_are_exempt():
    assert EXEMPT - {name for name, *_ in site_routes()} == set()
