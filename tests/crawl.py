"""Finds a site's pages and API resources by following its own links and schema."""

import re
from collections import Counter, deque
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urljoin, urlsplit

from django.urls import Resolver404, resolve

# These only rearrange a page that is visited anyway.
GRID_PARAMETER = re.compile(r".*(sort|page|size|show|hide|columns)$")
# Each value of these gives a different page or file.
VIEW_PARAMETERS = ("format", "tab", "view", "step")


class _Links(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        named = dict(attributes)
        if tag == "a" and named.get("href"):
            self.found.append((named["href"], None))
        if named.get("hx-get"):
            self.found.append((named["hx-get"], (named.get("hx-target") or "").lstrip("#")))


def route_of(url):
    try:
        return resolve(urlsplit(url).path).view_name
    except Resolver404:
        return None


def _kind(url):
    query = [] if url.startswith("/admin/") else parse_qsl(urlsplit(url).query)
    kept = {(name, value if name in VIEW_PARAMETERS else "") for name, value in query}
    return route_of(url), frozenset(each for each in kept if not GRID_PARAMETER.match(each[0]))


def crawl_pages(get, starts, *, per_kind=2):
    """Yields each page's address, the htmx target that it loads into or None, and its reply.

    `get(url, headers=…)` gives a reply. Of pages that differ only in their object, a few are read.
    """
    waiting, seen, kinds = deque((url, None) for url in starts), set(), Counter()
    while waiting:
        url, target = waiting.popleft()
        kind = _kind(url)
        place = (urlsplit(url).path, kind)
        if kind[0] is None or place in seen or kinds[kind] >= per_kind:
            continue
        seen.add(place)
        kinds[kind] += 1
        headers = {} if target is None else {"HX-Request": "true", "HX-Target": target}
        reply = get(url, headers=headers)
        yield url, target, reply
        if "Location" in reply.headers:
            waiting.append((reply.headers["Location"], target))
        elif is_page(reply):
            links = ((urljoin(url, link), into) for link, into in _Links(reply.text).found)
            waiting.extend(each for each in links if re.match("/(?!/|api/|sign-)", each[0]))


def is_page(reply):
    is_html = reply.headers.get("Content-Type", "").startswith("text/html")
    return is_html and "Content-Disposition" not in reply.headers


def api_paths(get):
    return get("/api/v1/schema", headers={"Accept": "application/json"}).json()["paths"]


def crawl_api(get):
    """Yields the address and reply of every GET route, for the first few rows of each list."""
    paths, ids = api_paths(get), {}
    for template in sorted((path for path in paths if "get" in paths[path]), key=len):
        urls = [""]
        for part in template.split("/")[1:]:
            urls = [
                f"{url}/{value}"
                for url in urls
                for value in (ids.get(url, ()) if part.startswith("{") else [part])
            ]
        for url in urls:
            reply = get(url, headers={})
            yield url, reply
            if reply.status_code == 200 and reply.headers["Content-Type"] == "application/json":
                body = reply.json()
                rows = body.get("results", []) if isinstance(body, dict) else []
                ids[url] = [row.get("number", row.get("id")) for row in rows[:3]]
