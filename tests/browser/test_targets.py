import pytest
from playwright.sync_api import expect

from evalsite.targets.models import Target
from tests.fixtures.browser import fill_editor

pytestmark = pytest.mark.browser

KEY = "planted-browser-key"


def test_adding_and_testing_a_model_and_a_toolset(page, model_server, mcp_server):
    model_server.key = KEY
    page.goto("/p/default/targets/")
    page.get_by_role("link", name="New target").first.click()
    page.get_by_role("link", name="OpenAI-compatible").click()

    page.get_by_label("Address", exact=True).fill(model_server.url)
    page.get_by_label("API key").fill("a-wrong-key")
    page.get_by_role("button", name="Test connection").click()
    expect(page.get_by_text("The target refused the key")).to_be_visible()

    page.get_by_label("API key").fill(KEY)
    page.get_by_role("button", name="List models").click()
    page.get_by_label("On this server").select_option(label="scripted")
    expect(page.get_by_label("Model", exact=True)).to_have_value("scripted")
    page.get_by_text("Price, limits, headers, parameters and secrets").click()
    page.get_by_label("Input price", exact=True).fill("0.15")
    page.get_by_label("Output price").fill("0.6")
    fill_editor(page, "params", '{"temperature": 0}')
    page.get_by_role("button", name="Test connection").click()
    expect(page.get_by_text("It answered: Say hello.")).to_be_visible()
    page.get_by_role("button", name="Save target").click()

    expect(page.get_by_text("Stored encrypted", exact=True)).to_be_visible()
    page.get_by_role("button", name="Test connection").click()
    expect(page.get_by_text("Connected in")).to_be_visible()
    assert model_server.requests[-1].json["temperature"] == 0
    assert KEY not in page.content()

    page.get_by_role("button", name="More").click()
    page.get_by_text("Add more from this server").click()
    page.get_by_label("scripted-large").check()
    page.get_by_role("button", name="Add targets").click()
    expect(page.get_by_role("link", name="scripted-large")).to_be_visible()

    page.get_by_role("link", name="New target").click()
    page.get_by_role("link", name="MCP toolset").click()
    expect(page.get_by_label("Model", exact=True)).to_be_hidden()
    page.get_by_label("Address", exact=True).fill(mcp_server.url)
    page.get_by_label("Name", exact=True).fill("tools")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="List tools").click()
    expect(page.get_by_text("Add two whole numbers.")).to_be_visible()

    saved = [(target.name, target.kind, target.has_credential) for target in Target.objects.all()]
    assert saved == [
        ("scripted", "model", True),
        ("scripted-large", "model", True),
        ("tools", "toolset", False),
    ]
