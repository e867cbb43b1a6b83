"""What an evaluator does on a suite's pages, for the journeys to share."""

import json

from playwright.sync_api import expect

from evalsite.jsontext import as_text
from runs.models import Run


def click(control):
    """Once its page has loaded the scripts that give it its behaviour."""
    control.wait_for()
    control.page.wait_for_load_state()
    control.click()


def press(within, name):
    """Clicks the visible button or link of that name."""
    roles = [within.get_by_role(role, name=name, exact=True) for role in ("button", "link")]
    click(roles[0].or_(roles[1]).filter(visible=True).first)


def open_tab(page, name):
    tab = page.locator(".tabs").get_by_role("link", name=name).first
    with page.expect_navigation():
        tab.click()


def start_wizard(page, name, target):
    """Goes as far as the third step, and gives the dialog."""
    page.goto("/p/default/suites/")
    press(page, "Create")
    dialog = page.locator("#dialog")
    dialog.get_by_label("Display name").fill(name)
    press(dialog, "Next")
    dialog.get_by_text(target, exact=True).click()
    press(dialog, "Next")
    return dialog


def fill_cell(page, field, text):
    """Types in the first row of the case grid."""
    click(page.locator(f'button.cell[title*="{field}"]').first)
    editor = page.locator(".cell-editor").get_by_label(field)
    editor.fill(text)
    with page.expect_response(lambda reply: reply.url == page.url):  # the grid, reloaded
        editor.press("Enter")


def add_column(page, name, expression):
    press(page, "Add column")
    row = page.locator("[data-column]").last
    row.get_by_label("Name of the column").fill(name)
    row.locator(".editor").click()
    page.keyboard.insert_text(expression)
    return row


def save(page):
    with page.expect_navigation():
        press(page, "Save")
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()


def try_out(page, opener="Try Out"):
    """Sends the case, and gives the columns that each step shows."""
    if opener:
        press(page, opener)
    panel = page.locator("#panel")
    press(panel, "Send request")
    steps = panel.locator(".try-step")
    expect(steps.first).to_be_visible()
    shown = [
        {
            value.get_attribute("data-column-name"): value.text_content()
            for value in step.locator("[data-column-name]").all()
        }
        for step in steps.all()
    ]
    press(panel, "Close")
    return shown


def run_download(page, cli, shown):
    """The downloaded file, on an installation that has nothing, gives the same columns."""
    press(page, "More actions")
    with page.expect_download() as download:
        page.get_by_text("Download with its targets and cases").click()
    download.value.save_as(cli.folder / "suite.yaml")
    cli("run", "suite.yaml")
    lines = [json.loads(line) for line in cli("export", "latest").stdout.splitlines()]
    for line, columns in zip(lines, shown, strict=True):
        stored = {name: line["columns"][name] for name in columns}
        assert columns == {name: as_text(value) for name, value in stored.items()}


def start_run(page):
    press(page.locator(".page-header"), "Run")
    with page.expect_navigation():
        press(page.locator("#dialog"), "Run")
    assert Run.objects.count() == 1
