"""What a case's values become in a request, seen from the server that receives it."""

from io import BytesIO
from urllib.parse import parse_qs, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets.services import add_case, add_file
from evalsite.core.cases.values import Field
from evalsite.core.templating.templates import TemplateCompiler
from evalsite.errors import InvalidInput

AWKWARD = [
    'say "hi"\nC:\\tmp',
    "{# a {{b}} ${{c}}",
    "${{q}} \\${{q}} $data.q",
    "a/b?c=d&e#f+g %41",
    "' & $error('x') & '\r\n\t😀",
]


@pytest.fixture
def send(make_suite, play_suite, model_server):
    """Plays the cases with one request, and gives each one's only step."""

    def send(cases, protocol="http", **request):
        target = model_server.target(protocol=protocol)
        if protocol == "http":
            del target["model"]
            model_server.respond = lambda request: {"ok": True}
        where = {"dataset" if isinstance(cases, str) else "cases": cases}
        suite = make_suite(target=target, **where, requests=[request], metrics=[])
        return [step for (step,) in play_suite(suite)]

    return send


@pytest.mark.parametrize(
    "body",
    [
        {"body": {"alone": "${{q}}", "among": "<${{q}}>"}},
        {"jsonata": '{"alone": $data.q, "among": "<" & $data.q & ">"}'},
        {"jsonata": '{"alone": ${{q}}, "among": "<${{q}}>"}'},
    ],
    ids=["json", "jsonata", "jsonata-placeholders"],
)
def test_text_arrives_unchanged_in_a_body_a_path_and_a_query(send, model_server, body):
    send([{"q": q} for q in AWKWARD], path="/ask/${{q}}/now", query={"q": "${{q}}"}, **body)

    for text, request in zip(AWKWARD, model_server.requests, strict=True):
        assert request.json == {"alone": text, "among": f"<{text}>"}
        assert [unquote(part) for part in request.path.split("/")] == ["", "v1", "ask", text, "now"]
        assert request.query == {"q": text}


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
def test_text_arrives_unchanged_in_a_prompt(send, protocol):
    steps = send([{"q": q} for q in AWKWARD], protocol, prompt="${{q}}")

    assert [step.columns["answer"] for step in steps] == AWKWARD


def test_text_arrives_unchanged_in_a_form(send, model_server):
    send([{"q": q} for q in AWKWARD], form={"q": "${{q}}"})

    assert [parse_qs(each.raw.decode())["q"][0] for each in model_server.requests] == AWKWARD


@given(st.text(), st.text())
def test_what_is_inserted_is_never_read_again(first, second):
    render = TemplateCompiler(()).value({"text": "${{a}}|${{b}}"}, ())

    assert render({"a": f"${{{{b}}}}{first}", "b": second}) == {
        "text": f"${{{{b}}}}{first}|{second}"
    }


@pytest.mark.parametrize(
    ("request_parts", "value", "cause"),
    [
        ({"headers": {"X-Tenant": "${{q}}"}}, "a\r\nX-Admin: 1", "can't hold a line break"),
        ({"path": "/items/${{q}}"}, "..", "would change the path"),
        ({"body": {"n": "${{q|integer}}"}}, "many", "'many' is not an integer"),
        ({"body": {"q": "Is ${{q}}"}}, None, "'q' has no value"),
        ({"jsonata": '{"n": $number($data.q)}'}, "many", "many"),
    ],
)
def test_a_case_that_makes_no_request_is_named_and_the_rest_run(
    send, model_server, request_parts, value, cause
):
    bad, good = send([{"name": "odd", "q": value}, {"q": "7"}], **request_parts)

    assert (bad.error.cause, bad.error.fatal, good.error) == ("template", False, None)
    assert "'odd'" in bad.error.message and cause in bad.error.message
    assert len(model_server.requests) == 1


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("${{n}}", 4),
        ("${{tags}}", ["a"]),
        ("${{n}} ${{ok}} ${{tags}}", '4 true ["a"]'),
        ("${{n|string}}", "4"),
        ("${{ n | NUMBER }}", 4),
        ("${{t:0.7}}", 0.7),
        ("${{t|string:0.7}}", "0.7"),
        ("${{t|object:{}}}", {}),
        ("${{t:http://a}}", "http://a"),
        ("${{blank:else}}", "else"),
        ("${{Ideal Answer}} ${{Args.JSON}} ${{a:b}}", "x y z"),
        ("\\${{n}}", "${{n}}"),
        ({"a": "${{t|integer:}}", "b": ["${{t|integer:}}"]}, {"b": []}),
    ],
)
def test_types_and_defaults(template, expected):
    values = {"n": 4, "ok": True, "tags": ["a"], "blank": None}
    values |= {"Ideal Answer": "x", "Args.JSON": "y", "a:b": "z"}

    assert TemplateCompiler(values).value(template, ())(values) == expected


@pytest.mark.parametrize(
    "request_parts",
    [
        {"system": "${{ok}}", "prompt": "${{n}}"},
        {
            "body": {
                "messages": [
                    {"role": "system", "content": "${{ok}}"},
                    {"role": "user", "content": "${{n}}"},
                ]
            }
        },
    ],
)
def test_a_number_is_text_where_a_message_needs_text(send, model_server, request_parts):
    send([{"n": 4, "ok": True}], "chat", **request_parts)

    assert model_server.requests[0].json == {
        "model": "scripted",
        "messages": [{"role": "system", "content": "true"}, {"role": "user", "content": "4"}],
    }


def test_a_binding_wins_over_the_field_of_the_same_name(send, model_server):
    send(
        [{"a": "field a", "b": "field b", "c": "field c"}],
        body=["${{a}}", "${{b}}", "${{c}}"],
        bindings={"a": {"data": "b"}, "b": {"constant": None}},
    )

    assert model_server.requests[0].json == ["field b", None, "field c"]


def test_a_key_is_refused_in_a_header(make_suite):
    with pytest.raises(InvalidInput, match="looks like a credential"):
        make_suite(requests=[{"prompt": "Hi", "headers": {"Authorization": "Bearer abc"}}])


@pytest.fixture
def pictures(make_dataset):
    dataset = make_dataset(name="pictures", fields=[Field("picture", "file")])
    add_case(dataset, {"picture": add_file(dataset, "cat.png", BytesIO(b"PNG"))}, actor="tests")
    return dataset.name


@pytest.mark.parametrize(
    ("protocol", "part"),
    [
        ("chat", {"type": "image_url", "image_url": {"url": "data:image/png;base64,UE5H"}}),
        ("responses", {"type": "input_image", "image_url": "data:image/png;base64,UE5H"}),
        (
            "messages",
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": "UE5H"},
            },
        ),
    ],
)
def test_a_file_in_a_prompt_is_a_part_of_the_message(send, pictures, model_server, protocol, part):
    send(pictures, protocol, prompt="What is this? ${{picture}}")

    text, attached = model_server.requests[0].messages[0]["content"]
    assert (text["text"], attached) == ("What is this? ", part)


def test_a_file_in_a_multipart_body_is_an_attachment(send, pictures, model_server):
    send(pictures, multipart={"note": "a cat", "upload": "${{picture}}"})

    raw = model_server.requests[0].raw
    assert b'name="upload"; filename="cat.png"\r\nContent-Type: image/png\r\n\r\nPNG' in raw
    assert b'name="note"\r\n\r\na cat' in raw
