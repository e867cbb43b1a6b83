import re

import pytest
from playwright.sync_api import expect

from evalsite.accounts import members, users
from tests.fixtures.browser import watched_page

pytestmark = pytest.mark.browser

PASSWORD = "correct horse battery"


def set_password(page):
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.get_by_label("New password again").fill(PASSWORD)
    page.get_by_role("button", name="Save the password").click()
    expect(page.get_by_text("Your password is set")).to_be_visible()


def test_the_first_sign_in_and_adding_a_member(anonymous_page, project, chromium, live_server):
    page = anonymous_page
    page.goto(users.first_link(actor="tests"))
    page.get_by_role("link", name="Set a password").click()
    set_password(page)
    page.get_by_role("button", name="admin").click()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("User name").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    page.get_by_role("link", name="Members").click()
    page.get_by_role("button", name="Add member").click()
    expect(page.get_by_label("User name")).to_be_focused()
    page.keyboard.type("kim")
    page.get_by_label("Viewer").check()
    page.get_by_role("button", name="Add", exact=True).click()
    link = page.locator("dialog pre").inner_text()
    page.keyboard.press("Escape")
    expect(page.get_by_role("row", name="kim")).to_contain_text("Viewer")

    with watched_page(chromium, live_server.url) as theirs:
        theirs.goto(link)
        theirs.get_by_role("button", name="Accept the invitation").click()
        set_password(theirs)
        theirs.get_by_role("link", name="Targets").click()
        expect(theirs.get_by_role("heading", name="Targets", exact=True)).to_be_visible()
        expect(theirs.get_by_role("link", name="New target")).to_have_count(0)

    for answer, rows in (("Cancel", 1), ("Remove", 0)):
        page.get_by_role("row", name="kim").get_by_role("button", name="Actions").click()
        page.get_by_role("button", name="Remove").click()
        page.get_by_role("alertdialog").get_by_role("button", name=answer).click()
        expect(page.get_by_role("row", name="kim")).to_have_count(rows)


def test_the_grid_the_theme_the_switcher_and_swagger(page, project, other_project, member):
    members.ensure_member(other_project, member("owner"), "viewer", actor="tests")
    for number in range(60):
        members.invite(project, f"user{number:02}", "viewer", actor="tests")
    page.goto("/p/default/members/")

    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_text("51–61 of 61")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("user1")
    expect(page.get_by_text("10 rows")).to_be_visible()
    page.get_by_role("link", name="Member", exact=True).click()
    expect(page.get_by_role("row").nth(1)).to_contain_text("user19")
    page.get_by_role("button", name="Columns").click()
    page.get_by_role("button", name="Added by").click()
    expect(page).to_have_url(re.compile(r"\?q=user1&sort=-user&hide=created_by$"))
    page.keyboard.press("Escape")
    page.get_by_role("button", name="owner").click()
    page.get_by_role("button", name="Dark").click()

    page.reload()
    expect(page.get_by_role("row").nth(1)).to_contain_text("user19")
    expect(page.get_by_role("columnheader", name="Added by")).to_have_count(0)
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    page.get_by_role("button", name="Project: default").click()
    page.get_by_role("link", name="other").click()
    expect(page).to_have_url(re.compile("/p/other/"))

    page.goto("/swagger-ui.html")
    page.get_by_role("link", name="me", exact=True).click()
    page.get_by_role("link", name="/api/v1/me", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    # The session is not used, so that a key that doesn't work can't seem to.
    expect(page.locator(".live-responses-table")).to_contain_text("not_authenticated")
    page.console_errors.clear()
