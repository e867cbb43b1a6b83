"""Four kinds of suite, each built by clicks, tried out, run from its download, and started."""

import pytest
from playwright.sync_api import expect

from tests.browser.suite_steps import (
    add_column,
    click,
    fill_cell,
    open_tab,
    press,
    run_download,
    save,
    start_run,
    start_wizard,
    try_out,
)
from tests.fixtures.browser import fill_editor
from tests.fixtures.suites import add_target

pytestmark = pytest.mark.browser


def test_a_chat_suite(page, project, model_server, make_dataset, cli):
    add_target(project, model_server.target())
    rows = [{"name": "peru", "country": "Peru", "size": 2}, {"country": "Chile", "size": 1}]
    make_dataset(rows, name="countries")
    dialog = start_wizard(page, "Capitals", "scripted")
    press(dialog, "Create")
    expect(page.get_by_role("heading", name="No dataset linked")).to_be_visible()

    press(page, "Attach dataset")
    dialog.get_by_label("Dataset").select_option(label="countries (2 cases)")
    expect(dialog.get_by_role("cell", name="Chile", exact=True)).to_be_visible()
    press(dialog, "Confirm")
    expect(page.get_by_text("The variable 'user_message' is unbound")).to_be_visible()

    press(page, "Add filter")
    dialog.get_by_label("Field").select_option("size")
    expect(dialog.get_by_label("Operator")).to_contain_text("≥")
    with page.expect_response("**/condition/"):
        dialog.get_by_label("Operator").select_option("ge")
    expect(dialog.locator(".htmx-request")).to_have_count(0)
    dialog.get_by_label("Value").fill("2")
    press(dialog, "Apply")
    expect(page.get_by_text("1 of 2 included")).to_be_visible()
    expect(page.get_by_role("cell", name="Excluded")).to_be_visible()
    click(page.get_by_label("View only included in run"))
    page.wait_for_url("**/?included=1")
    expect(page.get_by_role("cell", name="Excluded")).to_be_hidden()

    press(page, "Bind it to a field or a constant")
    fill_editor(page, "prompt", "${{user_message")
    expect(page.locator("#problems")).to_contain_text("is not closed")
    expect(page.locator(".ace_error")).to_be_visible()
    fill_editor(page, "prompt", "${{greeting}}, ${{user_message}}")
    page.get_by_label("greeting", exact=True).select_option("constant")
    page.get_by_label("Constant for greeting").fill("Hello")
    page.get_by_label("user_message", exact=True).select_option("data:country")
    assert try_out(page, "Try out this draft") == [{"answer": "Hello, Peru"}]
    column = add_column(page, "loud", "$uppercase($answer)")
    expect(column.locator("output")).to_contain_text("HELLO, PERU")
    save(page)
    expect(page.get_by_text("Valid", exact=True)).to_be_visible()

    shown = try_out(page)
    assert shown == [{"answer": "Hello, Peru", "loud": "HELLO, PERU"}]
    run_download(page, cli, shown)
    start_run(page)


def test_a_three_turn_conversation(page, project, model_server, cli):
    add_target(project, model_server.target(other_protocols=["messages"]))
    model_server.respond = lambda request: f"{len(request.messages)}: {request.prompt}"
    dialog = start_wizard(page, "A trip", "scripted")
    dialog.get_by_text("POST /messages").click()
    press(dialog, "Create")

    press(page, "Add")
    expect(page.get_by_text("Only this suite has these cases.")).to_be_visible()
    press(page, "Test case schema")
    dialog.get_by_label("Scope of field 1").select_option("turn")
    press(dialog, "Preview changes")
    with page.expect_navigation():
        press(dialog, "Apply")
    page.locator("tbody tr").first.get_by_role("link").first.click()
    panel = page.locator("#panel")
    for number in (2, 3):
        press(panel, "Add turn")
        expect(panel.get_by_role("region", name=f"Turn {number}", exact=True)).to_be_visible()
    for box, text in zip(panel.locator("section textarea").all(), "ABC", strict=True):
        box.fill(text)
    with page.expect_navigation():
        press(panel, "Save")

    page.locator("tbody .actions button").first.click()
    page.locator("tbody").get_by_text("Run", exact=True).click()
    shown = try_out(page, opener=None)
    assert shown == [{"answer": "1: A"}, {"answer": "3: B"}, {"answer": "5: C"}]
    assert model_server.requests[-1].path == "/v1/messages"
    run_download(page, cli, shown)
    start_run(page)


def test_a_chain_against_a_stateful_service(page, project, item_store, cli):
    add_target(project, item_store)
    dialog = start_wizard(page, "Store and fetch", "store")
    dialog.get_by_label("Path").fill("/items")
    press(dialog, "Create")

    open_tab(page, "Method")
    fill_editor(page, "body", '{"title": "${{title}}", "count": "${{count|integer:3}}"}')
    add_column(page, "item_id", "id")
    save(page)
    with page.expect_navigation():
        press(page, "Add request")
    press(page, "Rename")
    dialog.get_by_label("Name").fill("verify")
    press(dialog, "Save")
    expect(page.locator(".chain [aria-current]")).to_contain_text("verify")
    page.get_by_label("Path").fill("/items/${{item_id}}")
    add_column(page, "stored", 'title & " x" & count')
    save(page)

    open_tab(page, "Test cases")
    press(page, "Add")
    fill_cell(page, "title", 'A "lamp"')
    shown = try_out(page)
    assert shown[1]["stored"] == 'A "lamp" x3'
    run_download(page, cli, shown)
    start_run(page)


def test_an_mcp_suite_and_a_change_of_its_tool(page, project, mcp_server, cli):
    add_target(project, mcp_server.target())
    dialog = start_wizard(page, "Weather", "toolset")
    dialog.get_by_text("Add two whole numbers.").click()
    press(dialog, "Create")

    open_tab(page, "Properties")
    page.get_by_title("Change the target").click()
    press(dialog, "Next")
    dialog.get_by_text("The weather in a city.").click()
    press(dialog, "Next")
    expect(dialog.get_by_text("This will be reset")).to_be_visible()
    with page.expect_navigation():
        press(dialog, "Change")
    open_tab(page, "Method")
    expect(page.locator("[name=arguments]")).to_have_value('{\n  "city": "${{city|string}}"\n}')

    open_tab(page, "Test cases")
    press(page, "Add")
    fill_cell(page, "city", "Lima")
    shown = try_out(page)
    assert shown[0]["result"] == '{"city": "Lima", "celsius": 21.5}'
    assert shown[0]["is_error"] == "false"
    run_download(page, cli, shown)
    start_run(page)
