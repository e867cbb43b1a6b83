"""Calls every route, by every method, as each kind of caller."""

import pkgutil
import re
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module

import pytest
from django.db import connection, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from evalsite.accounts.config import Provider
from tests import routes
from tests.routes.rule import ANYONE, EDITOR, OWNER, SIGNED_IN, VIEWER

AREAS = [
    each.name
    for each in pkgutil.iter_modules(routes.__path__)
    if each.name != "rule" and not each.name.startswith("test_")
]
REFUSALS = (401, 403, 404)


def site_routes(resolver=None, prefix="", inherited=()):
    """Each route's full name, the names of its parameters, and its view."""
    for entry in (resolver or get_resolver()).url_patterns:
        pattern = entry.pattern.regex
        parameters = (*inherited, *(pattern.groupindex or range(pattern.groups)))
        if isinstance(entry, URLResolver):
            namespace = f"{entry.namespace}:" if entry.namespace else ""
            yield from site_routes(entry, prefix + namespace, parameters)
        else:
            yield prefix + (entry.name or f"<{entry.pattern}>"), parameters, entry.callback


def rules_of(area, project):
    found = import_module(f"{routes.__name__}.{area}").rules(project)
    return [(name, rule) for rule in found for name in rule.names]


@contextmanager
def noting_writes():
    writes = []

    def note(execute, sql, *rest):
        changes = re.match(r"\s*(INSERT|UPDATE|DELETE)", sql) and "last_used_at" not in sql
        writes.extend([sql] if changes and "django_session" not in sql else [])
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        yield writes


class Visitor:
    def __init__(self, label, level, client):
        self.label, self.level, self.client = label, level, client

    def call(self, method, url):
        """The reply, and whether anything was written. All changes are then undone."""
        cookies = deepcopy(self.client.cookies)
        is_api = url.startswith("/api/")
        kind = "application/json" if is_api else "application/x-www-form-urlencoded"
        body = "" if method == "GET" else "{}" if is_api else "walk=1"
        with transaction.atomic(), noting_writes() as writes:
            reply = self.client.generic(method, url, body, kind)
            reply.shown = reply.getvalue().decode(errors="replace")
            transaction.set_rollback(True)
        self.client.cookies = cookies
        return reply, bool(writes)


@pytest.fixture
def visitors(web_as, api_as, other_project, settings, refusing_url):
    app = Provider(id="unreachable", issuer=refusing_url, client_id="walk").allauth_app()
    settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}
    return [
        Visitor("an anonymous caller", ANYONE, Client()),
        Visitor("another project's owner", SIGNED_IN, web_as("owner", other_project)),
        Visitor("another project's key", SIGNED_IN, api_as("owner", other_project)),
        Visitor("a viewer", VIEWER, web_as("viewer")),
        Visitor("a viewer's key", VIEWER, api_as("viewer")),
        Visitor("an editor", EDITOR, web_as("editor")),
        Visitor("an owner", OWNER, web_as("owner")),
    ]


def is_refusal(reply):
    to_sign_in = reply.status_code == 302 and reply["Location"].startswith("/sign-in/?next=")
    return to_sign_in or reply.status_code in REFUSALS


def address(name, parameters, rule, project):
    values = {"project": project.name, **rule.parameters}
    return reverse(name, kwargs={each: values[each] for each in parameters})


def methods_of(view):
    if hasattr(view, "actions"):
        return [method.upper() for method in view.actions if method != "head"]
    if hasattr(view, "access"):
        return [method for method in view.access.methods if method != "HEAD"]
    return ["GET", "POST"]


def faults_of(visitor, method, url, rule, *, names_nothing, project):
    reply, wrote = visitor.call(method, url)
    needed = rule.read if method == "GET" else rule.write
    if reply.status_code >= 500:
        yield f"fails with {reply.status_code}"
    elif visitor.level >= needed:
        if is_refusal(reply):
            yield f"is refused ({reply.status_code})"
    elif visitor.level == SIGNED_IN and names_nothing:
        # Such a route serves their own project, so it need only keep ours out of sight.
        if str(project.pk) in reply.shown or f'"project":"{project.name}"' in reply.shown:
            yield "is shown our project"
        if any(
            len(str(each)) > 30 and str(each) in reply.shown for each in rule.parameters.values()
        ):
            yield "is shown our object"
    elif not is_refusal(reply) and reply.status_code != 405:
        yield f"gets in ({reply.status_code})"
    elif wrote:
        yield "is refused, but changes something"


def walk(name, rule, parameters, view, visitors, project, other_project):
    query = f"?{rule.query}" if rule.query else ""
    url = address(name, parameters, rule, project) + query
    ours = {"pk", "project", *(each for each in parameters if each.endswith("_id"))}
    names_nothing = not (ours - {"pk"} if rule.shared else ours) & set(parameters)
    for method in methods_of(view):
        for visitor in visitors:
            if "key" in visitor.label and not name.startswith("api:"):
                continue
            # An owner reaches every query. Who is refused does not depend on the database.
            if connection.vendor == "postgresql" and visitor.level != OWNER:
                continue
            options = {"names_nothing": names_nothing, "project": project}
            for fault in faults_of(visitor, method, url, rule, **options):
                yield f"{method} {name}: {visitor.label} {fault}"
        if "project" in parameters and "pk" in parameters and not rule.shared:
            borrowed = address(name, parameters, rule, other_project) + query
            if visitors[1].call(method, borrowed)[0].status_code != 404:
                yield f"{method} {name}: our object is reached through another project's address"


@pytest.mark.parametrize("area", AREAS)
def test_each_caller_can_do_what_the_rules_say_and_no_more(area, visitors, project, other_project):
    known = {name: rest for name, *rest in site_routes()}

    faults = [
        fault
        for name, rule in rules_of(area, project)
        for fault in walk(name, rule, *known[name], visitors, project, other_project)
    ]

    assert not faults, "\n".join(faults)


def test_every_route_has_a_rule(visitors, project):
    ruled = set()
    for area in AREAS:
        with transaction.atomic():
            ruled |= {name for name, _ in rules_of(area, project)}
            transaction.set_rollback(True)
    names = [name for name, *_ in site_routes() if not name.startswith("admin:")]

    assert sorted(set(names) - ruled) == []
    assert sorted(name for name in set(names) if names.count(name) > 1) == []


def test_only_operators_enter_the_admin(visitors):
    urls = ["/admin/anything/else"]
    for name, parameters, _ in site_routes():
        if name.startswith("admin:") and "<" not in name and name != "admin:login":
            values = ["auth" if each == "app_label" else "1" for each in parameters]
            urls.append(reverse(name, args=values))
    people = [each for each in visitors if "key" not in each.label]

    for visitor in people:
        places = {visitor.client.get(url)["Location"].partition("?")[0] for url in urls}
        assert places <= {"/admin/login/", "/admin/"}
        assert is_refusal(visitor.client.get("/admin/login/"))
