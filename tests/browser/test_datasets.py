import pytest
from playwright.sync_api import expect

from datasets import services
from datasets.models import Dataset
from evalsite.core.cases.conversations import ITEM_FIELDS
from evalsite.core.cases.values import Field
from tests.datasets.content import cases_of, content_of, data_of
from tests.fixtures.browser import fill_editor

pytestmark = pytest.mark.browser

PARCELS = """Parcel questions,,,

testCaseName,question,depot,days
late,Where is my café order?,007,3
lost,"Lost, or stolen?",012,NA
wide,Too many,1,2,extra
"""


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_import_edit_change_the_schema_and_restore(page):
    dialog = page.locator("#dialog")
    page.goto("/p/default/datasets/")
    button(page, "Import a file").click()
    expect(dialog).to_contain_text("Choose a file")
    dialog.locator("[type=file]").set_input_files(upload("parcels.csv", PARCELS.encode("cp1252")))
    expect(dialog).to_contain_text("This is not UTF-8 text")
    dialog.get_by_label("Encoding").fill("cp1252")
    dialog.get_by_label("Encoding").press("Tab")
    expect(dialog).to_contain_text("2 to add")
    expect(dialog.get_by_role("group", name="Skipped")).to_contain_text("6It has 5 cells")
    assert not Dataset.objects.exists()
    button(dialog, "Import").click()
    expect(page.get_by_role("heading", name="parcels")).to_be_visible()
    dataset = Dataset.objects.get()
    imported = content_of(dataset)
    assert imported[0][1] == {"question": "Where is my café order?", "depot": "007", "days": "3"}

    button(page, "Lost, or stolen?").click()
    page.get_by_role("textbox", name="question").fill("Never mind")
    page.keyboard.press("Escape")
    button(page, "Lost, or stolen?").click()
    page.get_by_role("textbox", name="question").fill("Was it\n<b>lost</b>?")
    page.keyboard.press("Enter")
    expect(page.locator("#case-facts")).to_contain_text("Version 2")
    expect(button(page, "Was it <b>lost</b>?")).to_be_focused()
    assert data_of(dataset)[1]["question"] == "Was it\n<b>lost</b>?"

    button(page, "Schema").click()
    dialog.get_by_label("Type of field 3").select_option("integer")
    button(dialog, "Preview changes").click()
    expect(dialog).to_contain_text("1 case would become invalid")
    expect(dialog).to_contain_text("'days' must be a whole number.")
    button(dialog, "Apply").click()
    expect(page.locator("#case-facts")).to_contain_text("1 invalid case")
    assert [each["days"] for each in data_of(dataset)] == [3, "NA"]

    button(page, "NA").click()
    page.get_by_role("textbox", name="days").fill("12")
    button(page, "007").click()  # leaving a cell saves it, and the next one stays open
    expect(button(page, "12")).to_be_visible()
    page.get_by_role("textbox", name="depot").press("Escape")
    expect(page.locator("#case-facts")).not_to_contain_text("invalid")

    page.get_by_role("button", name="Filter").click()
    page.get_by_label("Where", exact=True).select_option("days")
    page.get_by_label("Test", exact=True).select_option("gt")
    page.get_by_label("Value").fill("5")
    expect(page.locator(".grid tbody tr")).to_have_count(1)
    page.keyboard.press("Escape")
    page.get_by_label("Select every row on this page").check()
    button(page.locator(".bulk-bar"), "Delete").click()
    button(page.locator("#confirm"), "Delete").click()
    expect(page.locator("#toasts")).to_contain_text("Deleted 1 case.")

    button(page, "Export").click()
    expect(dialog).to_contain_text("Keeps everything")
    expect(dialog).not_to_contain_text("Checking")
    with page.expect_download() as started:
        dialog.get_by_label("Download CSV").click()
    assert "late,,Where is my café order?,007,3" in started.value.path().read_text("utf-8")
    button(dialog.locator(".overlay-footer"), "Close").click()

    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("link", name="Version 1")).to_be_visible()
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator(".changes")).to_contain_text("Lost, or stolen?")
    button(page, "Restore").click()
    button(page.locator("#confirm"), "Restore").click()
    expect(page.locator("#case-facts")).to_contain_text("Version 6")
    assert content_of(dataset) == imported


def test_turns_json_files_and_messages_are_edited(page, make_dataset):
    panel, dialog = page.locator("#panel"), page.locator("#dialog")
    fields = [Field("question", per_turn=True), Field("tags", "array"), Field("scan", "file")]
    turns = [{"question": "One"}, {"question": "Two\r\nlines"}, {"question": "Three"}]
    dataset = make_dataset([{"name": "trip", "turns": turns}], fields=fields)
    page.goto(f"/p/default/datasets/{dataset.pk}/")

    page.get_by_role("link", name="trip").click()
    button(panel, "Move turn 2 up").click()
    expect(panel.get_by_label("Turn 2", exact=True).get_by_role("textbox")).to_have_value("One")
    panel.get_by_label("scan").set_input_files(upload("map.png", b"\x89PNG"))
    button(panel, "Delete turn 3").click()
    expect(panel.get_by_label("Turn 3", exact=True)).to_have_count(0)
    button(panel, "Add turn").click()
    panel.get_by_label("Turn 3", exact=True).get_by_role("textbox").fill("Four")
    button(panel, "Save").click()
    expect(button(page, "Four")).to_be_visible()

    page.get_by_title("Edit tags").click()
    fill_editor(page, dialog.locator("textarea[data-editor]").get_attribute("name"), '["geo", 2]')
    button(dialog, "Save").click()
    expect(button(page, '["geo", 2]')).to_be_visible()
    (case,) = cases_of(dataset)
    assert case.turns == [turns[1], turns[0], {"question": "Four"}]
    assert case.data["tags"] == ["geo", 2]
    assert services.read_file(dataset.pk, case.data["scan"]) == ("map.png", "image/png", b"\x89PNG")

    items = make_dataset(name="items", fields=ITEM_FIELDS)
    page.goto(f"/p/default/datasets/{items.pk}/")
    button(page, "Add").click()
    given = panel.get_by_role("group", name="input")
    given.get_by_label("Role of message 1").select_option("system")
    given.get_by_label("Message 1", exact=True).fill("Be terse.")
    button(given, "Add message").click()
    given.get_by_label("Message 2", exact=True).fill("Ping")
    panel.get_by_role("group", name="expectedOutput").get_by_role("textbox").fill("Pong")
    button(panel, "Save").click()
    expect(button(page, "Pong")).to_be_visible()
    system, user = {"role": "system", "content": "Be terse."}, {"role": "user", "content": "Ping"}
    expected = [{"role": "assistant", "content": "Pong"}]
    assert data_of(items) == [{"input": {"messages": [system, user]}, "expectedOutput": expected}]
