"""Every page and download of a project whose texts are all formulas with markup in them."""

import csv
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import httpx
import openpyxl
import pytest
from django.contrib.auth.models import User

from evalsite.accounts.keys import create_key
from runs.results.exports import FORMATS
from tests.browser.marked_site import marked, populate
from tests.crawl import crawl_pages, is_page, route_of
from tests.npm import npm_package
from tests.routes.test_walk import AREAS, address, rules_of, site_routes

pytestmark = pytest.mark.browser

# The admin's pages are Django's, so a few stand for all.
ADMIN_PAGES = ("admin:index", "admin:runs_run_changelist", "admin:targets_target_change")
# Editors have started, and nothing is dimmed while it loads.
IS_READY = """() => !document.querySelector(
  'textarea[data-editor]:not(:has(+ .editor)), .htmx-request'
) && !document.getAnimations().some((each) => each instanceof CSSTransition)"""
# The dark theme changes colours alone, so it is checked on pages that bring a new class.
CHECK_BOTH_THEMES = """async (exclude) => {
  const seen = new Set(JSON.parse(sessionStorage.seenClasses ?? "[]")), known = seen.size;
  for (const each of document.querySelectorAll("[class]:not(svg)")) {
    each.classList.forEach((name) => seen.add(name));
  }
  sessionStorage.seenClasses = JSON.stringify([...seen]);
  const colours = ["color-contrast", "link-in-text-block"];
  const found = document.querySelector("[data-planted]") ? ["markup was not escaped"] : [];
  for (const [theme, runOnly] of [["light", undefined], ["dark", colours]]) {
    if (theme === "dark" && seen.size === known) break;
    document.documentElement.dataset.theme = theme;
    const options = { runOnly, preload: false, resultTypes: ["violations"] };
    const { violations } = await axe.run({ exclude }, options);
    for (const { id, impact, nodes } of violations) {
      if (["serious", "critical"].includes(impact)) found.push(`${theme}, ${id}: ${nodes[0].html}`);
    }
  }
  return found;
}"""


class Markup(HTMLParser):
    """`planted` if a text became an element or an attribute."""

    planted = False

    def handle_starttag(self, tag, attributes):
        self.planted |= any("data-planted" in name for name, _ in attributes)


def has_live_markup(text):
    parser = Markup()
    parser.feed(text)
    return parser.planted


def download_fault(reply):
    kind, content = reply.headers["Content-Type"], reply.content
    if not reply.headers["Content-Disposition"].startswith("attachment"):
        return "it is not served as a download"
    if "csv" in kind:
        cells = [
            cell for row in csv.reader(io.StringIO(content.decode("utf-8-sig"))) for cell in row
        ]
        return any(cell.startswith("=") for cell in cells) and "a cell is a formula"
    if "spreadsheetml" in kind:
        rows = [row for sheet in openpyxl.load_workbook(io.BytesIO(content)) for row in sheet.rows]
        return any(cell.data_type == "f" for row in rows for cell in row) and "a cell is a formula"
    if "xml" in kind:
        return ElementTree.fromstring(content).find(".//i") is not None and "markup was not escaped"
    if kind.startswith(("text/html", "text/markdown")):
        return has_live_markup(content.decode()) and "markup was not escaped"
    return None


@pytest.fixture
def get(live_server, project, member, web_as):
    """A GET as the project's owner, who is made an operator."""
    cookies = {each.key: each.value for each in web_as("owner").cookies.values()}
    User.objects.update(is_superuser=True, is_staff=True, first_name=marked("person"))
    create_key(project, member("owner"), "viewer", name=marked("key"), actor=marked("actor"))
    with httpx.Client(base_url=live_server.url, cookies=cookies, timeout=60) as client:
        yield client.get


@pytest.fixture
def site(get, project, api_as, member, model_server, play):
    """Each address with its reply: what links lead to, and the route walk's for other pages."""
    first, second = populate(project, api_as("owner"), model_server, play)
    run = f"/p/default/runs/{second}"
    starts = ["/", "/admin/", f"{run}/", f"{run}/compare/?base={first}"]
    starts += [f"/api/v1/runs/{second}/export?format={name}" for name in FORMATS]
    found = {url: reply for url, _, reply in crawl_pages(get, starts)}

    member("editor")
    rules = {name: rule for area in AREAS for name, rule in rules_of(area, project)}
    reached = set(map(route_of, found))
    for name, parameters, view in site_routes():
        if name not in reached and getattr(view, "access", None) and view.access.read:
            url = f"{address(name, parameters, rules[name], project)}?{rules[name].query}"
            found[url] = get(url)
    return found


def fault_of(reply):
    if reply.status_code >= 500:
        return f"it fails with {reply.status_code}"
    if "Content-Disposition" in reply.headers:
        return download_fault(reply)
    return is_page(reply) and has_live_markup(reply.text) and "markup was not escaped"


def one_page_of_each_route(site, get):
    """Dialogs and panels are whole pages when their address is opened directly."""
    chosen = {}
    for url, reply in site.items():
        route = route_of(url)
        wanted = route in ADMIN_PAGES or not route.startswith(("admin:", "swagger"))
        if wanted and route not in chosen and reply.status_code == 200 and is_page(reply):
            whole = get(url) if "HX-Request" in reply.request.headers else reply
            chosen |= {route: url} if "<html" in whole.text else {}
    return list(chosen.values())


@pytest.mark.timeout(900)
def test_text_stays_text_and_axe_finds_nothing_serious(site, get, request):
    faults = [f"{url}: {fault}" for url, reply in site.items() if (fault := fault_of(reply))]
    # Only now, since no run can be played beside Playwright's event loop.
    page = request.getfixturevalue("page")
    page.context.add_init_script(path=npm_package("axe-core", "4.14.1") / "axe.min.js")

    for number, url in enumerate(one_page_of_each_route(site, get)):
        page.goto(url)
        page.wait_for_function(IS_READY)
        found = page.evaluate(CHECK_BOTH_THEMES, ["#sidebar"] if number else [])
        faults += [f"{url}: {fault}" for fault in found]
    page.context.clear_cookies()
    page.goto("/sign-in/")
    faults += page.evaluate(CHECK_BOTH_THEMES, [])

    assert not faults, "\n".join(faults)
