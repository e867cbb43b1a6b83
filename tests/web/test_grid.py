from types import SimpleNamespace

import pytest
from django.test import RequestFactory

from evalsite.accounts.models import AuditEntry
from evalsite.accounts.scope import Caller
from evalsite.accounts.tables import AuditGrid
from evalsite.web import columns
from evalsite.web.actions import Action
from evalsite.web.grid import Grid


class EntryGrid(AuditGrid):
    def row_actions(self, record):
        yield Action("Add a target", self.scope.url("target-create"))

    def bulk_actions(self):
        yield Action("Delete them", self.scope.url("target-bulk-delete"))


@pytest.fixture
def grid_at(member, project):
    """A grid of 120 rows, `n0` to `n119`. Even ones are by `ada`, odd ones by `bo`."""
    AuditEntry.objects.bulk_create(
        AuditEntry(project=project, actor=("ada", "bo")[n % 2], action="x", object_name=f"n{n}")
        for n in range(120)
    )

    def make(query="", *, posted=None, role="editor", kind=EntryGrid, rows=None, **options):
        request = RequestFactory().post(f"/rows/?{query}", posted or {})
        request.scope = Caller(member(role), role).scope("default")
        return kind(request, rows or AuditEntry.objects.filter(action="x"), **options)

    return make


def names(rows):
    return [row.object_name for row in rows]


@pytest.mark.parametrize(
    ("query", "count", "first"),
    [
        ("", 120, "n119"),
        ("sort=at", 120, "n0"),
        ("sort=-object_name", 120, "n99"),
        ("page=2&size=25", 120, "n94"),
        ("actor=ada", 60, "n118"),
        ("q=N11+bo", 6, "n119"),
        ("q=n11&actor=ada&sort=at", 5, "n110"),
        ("sort=project__name&page=x&size=1000000&since=never", 120, "n119"),
        ("page=99", 120, "n19"),
    ],
)
def test_the_address_sorts_filters_searches_and_pages(grid_at, query, count, first):
    page = grid_at(query).current_page

    assert (page.paginator.count, names(page)[0]) == (count, first)
    assert len(page) <= 50


def test_rows_that_tie_are_on_exactly_one_page(grid_at):
    pages = [names(grid_at(f"sort=actor&page={number}").current_page) for number in (1, 2, 3)]

    assert len({name for page in pages for name in page}) == 120


def test_links_keep_the_rest_of_the_address(grid_at):
    html = str(grid_at("q=n&page=2&theirs=1"))

    assert 'href="/rows/?q=n&amp;theirs=1&amp;sort=actor"' in html
    assert 'href="/rows/?q=n&amp;page=3&amp;theirs=1"' in html


def test_columns_are_shown_and_hidden(grid_at):
    def shown(query):
        return {column.name for column in grid_at(query).columns}

    assert shown("") ^ shown("show=object_id&hide=actor&hide=unknown") == {"object_id", "actor"}


def test_columns_are_moved(grid_at):
    grid = grid_at("columns=action&columns=unknown&columns=action")

    assert [column.name for column in grid.columns][:3] == ["action", "at", "actor"]
    assert "/rows/?columns=at&amp;columns=action&amp;columns=actor" in str(grid)
    assert next(iter(grid_at().columns)).name == "at"


def test_two_grids_on_a_page_keep_apart(grid_at):
    assert grid_at("q=nothing&b-actor=bo", prefix="b-").current_page.paginator.count == 60


def test_a_selection_is_the_ticked_rows_or_all_that_match(grid_at):
    ticked = list(AuditEntry.objects.filter(action="x").values_list("pk", flat=True)[:2])

    assert len(grid_at(posted={"selected": ticked}).selected()) == 2
    assert len(grid_at("actor=bo", posted={"select_all": "60"}).selected()) == 60
    assert len(grid_at(posted={"selected": "no id"}).selected()) == 0


def test_a_viewer_is_offered_nothing_that_they_cannot_do(grid_at):
    editors, viewers = str(grid_at()), str(grid_at(role="viewer"))

    for offer in ("Add a target", "Delete them", 'type="checkbox"'):
        assert offer in editors
        assert offer not in viewers


def test_no_match_is_told_apart_from_no_rows(grid_at):
    assert "Nothing matches" in str(grid_at("q=nothing"))
    AuditEntry.objects.all().delete()
    assert "No changes yet" in str(grid_at())


def test_a_page_takes_two_queries(grid_at, django_assert_num_queries):
    grid = grid_at("size=100")

    with django_assert_num_queries(2):
        assert "1–100 of 120" in str(grid)


def test_a_list_works_like_a_queryset_and_its_text_stays_text(grid_at):
    class Listed(Grid):
        object_name = columns.TextColumn()
        search_fields = ["object_name"]

    rows = [SimpleNamespace(object_name=name) for name in ("b1", "c", "<b>")]
    grid = grid_at("q=B&sort=object_name", kind=Listed, rows=rows)

    assert names(grid.current_page) == ["<b>", "b1"]
    assert "&lt;b&gt;" in str(grid)
