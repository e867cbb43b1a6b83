"""Answers as models, locales and other tools write them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalsite.core.metrics.inputs import input_value
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.scoring import LocalScorer
from evalsite.core.metrics.spec import FrozenMetric, Input, Output, Source
from evalsite.core.protocols.base import tool_call


def outcome(type, config=None, **inputs):
    from evalsite.core.metrics.catalog import find_metric

    outputs = [Output(find_metric(type).outputs[0].name)]
    frozen = FrozenMetric(name="m", type=type, outputs=outputs, config=config or {})
    return LocalScorer(frozen).score(inputs)


def score(type, config=None, **inputs):
    result = outcome(type, config, **inputs)
    return result.error or next(iter(result.values.values()))


def number(actual, expected, **config):
    return score("numeric_match", config, actual=actual, ground_truth=expected)


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        (r"\boxed{12{,}400}", "12400", "400"),
        (r"$\boxed{12\,400}$", "12400", "400"),
        (r"\boxed{1,\!000}", "1000", "0"),
        (r"So \boxed{42}, as step 3 showed.", "42", "3"),
        (r"\boxed{\text{\$18.50}}", "18.5", "50"),
        (r"\boxed{- 7}", "-7", "7"),
        (r"\frac{3}{4}", "0.75", "4"),
        (r"\(\boxed{-\dfrac{3}{4}}\)", "-3/4", "0.75"),
        (r"\frac{-3}{4}", "-0.75", "4"),
        (r"\tfrac12", "0.5", "12"),
        (r"2\frac{1}{2}", "2.5", "10.5"),
        (r"\frac{1{,}000}{8}", "125", "8"),
        (r"90^\circ", "90", "0"),
        (r"36\,\text{cm}^{2}", "36", "2"),
        (r"x_1 = 5, that is x_{1}", "5", "1"),
        (r"3 \times 10^{8} \text{ m/s}", "3e8", "8"),
        (r"\frac{\sqrt{16}}{2}", "2", "16"),
        (r"2\sqrt{9}", "6", "9"),
        (r"12.5\%", "0.125", "5"),
        ("It is 3/4", "0.75", "4"),
        ("It is 3 / 4.", r"\frac{6}{8}", "3"),
        ("1/3", "0.3333333333333333", "0.33"),
        ("1 1/2 cups", "1.5", "0.5"),
        ("-2 3/4", "-2.75", "-1.25"),
        ("1½", "1.5", "5.5"),
        ("¾", "0.75", "4"),
        ("³⁄₄", "0.75", "4"),
        ("35%", "0.35", "3.5"),
        ("35 percent", "35", "3500"),
        ("0.35", "35%", "0.0035%"),
        ("0.35%", "0.35%", "35%"),
        ("答案是-8", "-8", "8"),
        ("答案是负8", "-8", "8"),
        ("答えは－８です", "-8", "8"),
        ("答案是——8", "8", "-8"),
        ("先是3，5", "5", "3.5"),
        ("It is –8", "-8", "8"),
        ("It is − 8", "-8", "8"),
        ("It is negative 8.", "-8", "8"),
        ("x=-8", "-8", "8"),
        ("-$8", "-8", "8"),
        ("$-8", "-8", "8"),
        ("−₹ 1,200", "-1200", "1200"),
        ("**-8**", "-8", "8"),
        ("-**8**", "-8", "8"),
        ("__12__", "12", "0"),
        ("The answer—8—is even", "8", "-8"),
        ("Answer:\n- 8", "8", "-8"),
        ("10 minus 8", "8", "-8"),
        ("pages 10–12", "12", "-12"),
        ("5%-8%", "8", "-8"),
        ("The area is 36 m^2", "36", "2"),
        ("36 m²", "36", "2"),
        ("36 m<sup>2</sup>", "36", "2"),
        (r"0.1\overline{6}", "1/6", "6"),
        ("4 parts, in the ratio 1:2", "4", "2"),
        ("36 m2", "36", "2"),
        ("9.8 m·s⁻²", "9.8", "-2"),
        ("9.8 m/s^2", "9.8", "2"),
        ("5 tonnes of CO₂", "5", "2"),
        ("7 g of H2O, says GPT-4", "7", "4"),
        ("2^10", "1024", "10"),
        ("10²", "100", "102"),
        ("6.02 × 10²³", "6.02e23", "23"),
        ("1.5 x 10^-3", "0.0015", "-3"),
        ("5.0 ± 0.1", "5", "0.1"),
        ("It is 42 [1].", "42", "1"),
        ("[42]", "42", "4"),
        ("It was 42 on 2024-03-15.", "42", "15"),
        ("It was 42 on 3/4/2024 at 10:30", "42", "0.75"),
        ("On 15.03.2024", "2024", "15.03"),
        ("At 3:00 pm", "3", "0"),
        ("１２，４００", "12400", "400"),
        ("１２．５", "12.5", "5"),
        ("الجواب ١٢٬٤٠٠٫٥", "12400.5", "5"),
        ("उत्तर १२४ है", "124", "4"),
        ("12\u2009400", "12400", "400"),
        ("1 234 567", "1234567", "567"),
        ("1'234.50 CHF", "1234.5", "234.5"),
        ("1’234", "1234", "234"),
        ("₹12,34,567", "1234567", "567"),
        ("1.234,56 €", "1234.56", "56"),
        ("1.234.567", "1234567", "567"),
        ("3,5", "3.5", "5"),
        ("0,125", "0.125", "125"),
        ("1,2,3", "3", "123"),
        ("(3,5)", "5", "3.5"),
        ("It is .5", "0.5", "5"),
        ("1.5 million", "1500000", "1.5"),
        ("$2.5M", "2,500,000", "2.5"),
        ("2.5 M", "2.5", "2500000"),
        ("3万5000", "35000", "5000"),
        ("5千克", "5", "5000"),
        (r"{3 \over 4}", "0.75", "4"),
        (r"\nicefrac{3}{4}", "0.75", "4"),
        (r"-\left(\frac{3}{4}\right)", "-0.75", "0.75"),
        (r"\boxed{-\,8}", "-8", "8"),
        (r"\sqrt[3]{27}", "3", "27"),
        ("(3)/(4)", "0.75", "4"),
        ("3÷4", "0.75", "4"),
        ("7 L/100 km", "7", "100"),
        ("-US$8", "-8", "8"),
        ("-EUR 8", "-8", "8"),
        ("$3 bn", "3000000000", "3"),
        ("1,5 Mio. Euro", "1500000", "1.5"),
        ("2,5 млн", "2500000", "2.5"),
        ("There are seven continents.", "7", "1"),
        ("Twenty-one", "21", "1"),
        ("One.", "1", "0"),
        ("Earth has one moon, as no one doubts.", "1", "0"),
        ("It is minus forty.", "-40", "40"),
        ("two hundred and five thousand, three hundred", "205300", "300"),
        ("It is 12, one more than eleven.", "12", "11"),
        ("答案是十二。", "12", "2"),
        ("一共有三万五千零二十个", "35020", "20"),
        ("二零二四年", "2024", "8"),
        ("In step 2, USD100", "100", "2"),
        ("12345678901234567891", "12345678901234567891", "12345678901234567890"),
    ],
)
def test_a_number_is_read_whole(reply, right, wrong):
    assert (number(reply, right), number(reply, wrong)) == (1, 0)


@pytest.mark.parametrize(
    "reply", ["1/0", "10:30", "version 1.2.0", "9^9999999", "0^-1", "9" * 9000]
)
def test_what_has_no_value_is_wrong_and_no_error(reply):
    assert number(reply, "0") == 0


@pytest.mark.parametrize(
    ("reply", "part"),
    [
        (r"\frac{x}{4}", "4"),
        (r"\frac{1+\sqrt5}{2}", "2"),
        ("No one knows.", "1"),
        ("One moment, please.", "1"),
        ("That is one of the hardest.", "1"),
        ("two thirds", "2"),
        ("three point five", "5"),
        ("这是一起事故，不一定", "1"),
    ],
)
def test_a_part_of_something_else_is_not_the_number(reply, part):
    assert number(reply, part) == 0


@pytest.mark.parametrize(
    ("reply", "expected", "matches"),
    [
        ("1.200", "1.200", 1),
        ("1200", "1.200", 1),
        ("1,2", "1.200", 0),
        ("1,2", "1.2", 1),
        ("1,234", "1,234", 1),
        ("1234", "1,234", 0),
        ("0,125", "0.125", 1),
        ("1,234", 1.234, 1),
        ("1.234", 1.234, 0),
    ],
)
def test_with_a_decimal_comma_a_text_is_read_as_written_and_a_number_as_it_is(
    reply, expected, matches
):
    text = input_value("numeric_match", "ground_truth", Input(Source(data="f"), "text"), expected)

    assert number(reply, text, decimal_separator=",") == matches


def test_an_irrational_answer_is_within_a_tolerance():
    assert number(r"\frac{\pi}{2}", "1.571", tolerance=0.001) == 1
    assert number(r"2\sqrt{3}", r"\sqrt{12}") == 1


@pytest.mark.parametrize(
    ("reply", "expected", "equal"),
    [
        ("-$8", "$8", 0),
        ("−€8", "€-8", 1),
        ("O-", "O", 0),
        ("AB−", "ab-", 1),
        ("-x", "x", 0),
        ("-inf", "inf", 0),
        ("-(x+1)", "(x+1)", 0),
        ("-R$8", "R$8", 0),
        ("-USD 8", "USD 8", 0),
        ("## Paris", "Paris", 1),
        ("C♯", "C#", 1),
        ("كتاب", "کتاب", 1),
        ("București", "Bucureşti", 1),
        ("- Paris", "Paris", 1),
        ("−8", "-8", 1),
        ("–8", "8", 0),
        ("答案是-8", "答案是8", 0),
        ("3 - 2", "3 / 2", 0),
        ("10²", "102", 0),
        ("1½", "11/2", 0),
        ("36 m²", "36 m^2", 1),
        ("12,400", "12400", 1),
        (r"$\boxed{12{,}400}$", "12400", 1),
        ("5\u202f%", "5%", 1),
        ("1990–1995", "1990-1995", 1),
        ("٤٢", "42", 1),
        ("你好，世界", "你好世界", 1),
        ("「東京」です。", "東京です", 1),
        ("สวัสดี ครับ", "สวัสดีครับ", 1),
        ("İSTANBUL", "istanbul", 1),
        ("DİYARBAKIR", "Diyarbakır", 1),
        ("sık", "sik", 0),
        ("STRASSE", "Straße", 1),
        ("ΟΔΟΣ", "οδος", 1),
        ("Hawaiʼi", "Hawai'i", 1),
        ("co\u00adoperate\u200b", "cooperate", 1),
        ("می\u200cخواهم", "میخواهم", 1),
        ("Cafe\u0301", "Café", 1),
        ("दिन", "दान", 0),
    ],
)
def test_normalized_match(reply, expected, equal):
    assert score("normalized_match", actual=reply, ground_truth=expected) == equal


@pytest.mark.parametrize(
    ("reply", "expected", "setting", "equal"),
    [
        ("(A)", "A", "ignore_articles", 1),
        ("a.", "A", "ignore_articles", 1),
        ("The", "A", "ignore_articles", 0),
        ("Vitamin A", "vitamin", "ignore_articles", 0),
        ("A, B", "B", "ignore_articles", 0),
        ("A and C", "and C", "ignore_articles", 0),
        ("A dog", "the dog", "ignore_articles", 1),
        ("It's a dog", "its dog", "ignore_articles", 1),
        ("Łódź", "Lodz", "ignore_accents", 1),
        ("مُحَمَّد", "محمد", "ignore_accents", 1),
        ("がき", "かき", "ignore_accents", 0),
        ("ข้าว", "ขาว", "ignore_accents", 0),
        ("мой", "мои", "ignore_accents", 0),
    ],
)
def test_normalized_match_ignores_only_what_it_is_told_to(reply, expected, setting, equal):
    assert score("normalized_match", {setting: True}, actual=reply, ground_truth=expected) == equal


@pytest.mark.parametrize(
    ("reply", "sought", "found"),
    [
        ("C, because it is a mammal.", "A", 0),
        ("C, because it is a mammal.", "C", 1),
        ("A whale is a mammal, so C.", "A", 0),
        ("C. A mammal", "A", 0),
        ("**C**\nA whale breathes air.", "a", 0),
        ("A", "A", 1),
        ("a", "A", 1),
        ("(a) whales", "A", 1),
        ("A. Whales", "A", 1),
        ("A is right.", "A", 1),
        ("A\nWhales breathe air.", "A", 1),
        ("A—because it breathes.", "A", 1),
        ("Option A describes it.", "A", 1),
        ("Answer: A whales", "A", 1),
        ("The answer is a because it breathes.", "A", 1),
        ("the answer is b", "B", 1),
        (r"\boxed{\text{A}}", "A", 1),
        ("答案是A。", "A", 1),
        ("I'd say B.", "D", 0),
        ("I think it is B.", "I", 0),
        ("The answer is I.", "I", 1),
        ("B, e.g. whales", "E", 0),
        ("B, at 20 °C", "C", 0),
        ("It's a B", "A", 0),
        ("C: it is a (large) mammal", "A", 0),
        ("A for loop, so C", "A", 0),
        ("No- it is not", "No", 1),
        ("N/A", "A", 0),
        ("It is C++.", "C", 0),
        ("Type O−.", "O", 0),
        ("Type O−.", "O-", 1),
        ("कमी", "कम", 0),
        ("कीमत", "मत", 0),
        ("यह कम है", "कम", 1),
        ("தமிழ்", "தம", 0),
        ("ดีมาก", "ด", 0),
        ("서울입니다", "서울", 1),
        ("cafe\u0301", "cafe", 0),
        ("İSTANBUL'da", "istanbul", 1),
        ("It’s “fine”", 'it\'s "fine"', 1),
        ("I can’t", "can", 0),
        ("well‑known", "well-known", 1),
        ("ＡＢＣ", "abc", 1),
        ("Acme™ wins", "Acme", 1),
        ("**New** York", "New York", 1),
        ("It is −8", "8", 0),
        ("It is −8", "-8", 1),
        ("答案是-8", "8", 0),
        ("-$8", "$8", 0),
        ("-$8", "8", 0),
        ("10-8", "-8", 0),
        ("COVID-19", "19", 1),
        (r"\boxed{12{,}400}", "400", 0),
        (r"\boxed{12{,}400}", "12400", 1),
        ("12\u202f400", "400", 0),
        ("12\u00a0400", "12 400", 1),
        ("+1 555 123 4567", "555 123 4567", 1),
        ("3/4", "4", 0),
        ("3/4", "3", 0),
        (r"\frac{3}{4}", "3/4", 1),
        (r"\boxed{3}", r"\boxed", 1),
        ("3/4/2024", "2024", 1),
        ("36 m²", "2", 0),
        ("$18.00", "18", 1),
    ],
)
def test_contains(reply, sought, found):
    assert score("contains", actual=reply, ground_truth=[sought]) == found


@pytest.mark.parametrize(
    ("chunk", "fact", "found"),
    [
        ("यह दान है", "दिन", 0),
        ("यह दिन है", "दिन", 1),
        ("ข้าว", "ข่าว", 0),
        ("ঘরে কাল", "কুল", 0),
        ("Cafe\u0301 open", "café open", 1),
        ("the ﬁrst ofﬁce", "first office", 1),
        ("你好，世界", "你好世界", 1),
        ("İSTANBUL", "istanbul", 1),
        ("It fell to 8 degrees", "fell to −8 degrees", 0),
    ],
)
def test_retrieval(chunk, fact, found):
    inputs = {"ground_truth_facts": [fact], "retrieved_context": [chunk]}

    assert score("aidial_rag_eval.retrieval", **inputs) == found


PIECES = [
    *"0123456789.,/-^%e x{}()[]$√π²½万:'A",
    r"\frac",
    r"\boxed{",
    r"\sqrt",
    "\u0301",
    "\u200b",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS)
def test_any_text_gets_a_score_and_matches_itself(text):
    assert number(text, "1") in (0, 1)
    assert score("normalized_match", actual=text, ground_truth=text) == 1
    assert score("contains", actual=f"x{text}", ground_truth=[f"x{text}"]) == 1


@pytest.mark.parametrize(
    ("format", "right", "wrong"),
    [
        ("date", "2026-03-06", "next Friday"),
        ("date", "2024-02-29", "2026-02-29"),
        ("date-time", "2026-03-06T10:00:00Z", "2026-03-06 at 10"),
        ("time", "10:00:00+01:00", "ten"),
        ("duration", "P3DT4H", "3 days"),
        ("email", "kim@example.com", "ask kim @ work"),
        ("uri", "https://example.com/a?b=1", "our website"),
        ("iri", "https://example.com/städte", "our website"),
        ("hostname", "example.com", "not a host"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
        ("ipv4", "192.0.2.1", "192.0.2.256"),
        ("json-pointer", "/a/0", "a.0"),
    ],
)
def test_a_schemas_formats_count(service, format, right, wrong):
    config = {"schema": {"properties": {"day": {"format": format}}}}

    scores = [service.evaluate("json_schema", config, actual={"day": v}) for v in (right, wrong)]

    assert scores == [{"json_schema": 1}, {"json_schema": 0}]


@pytest.mark.parametrize(
    ("reply", "expected", "equal"),
    [
        ('{"b": [1, 2], "a": null}', {"a": None, "b": [1, 2]}, 1),
        ('```json\n{"a": 1}\n```', {"a": 1}, 1),
        (" [1, 2]\n", [1, 2], 1),
        ('```json {"a": 1} ```', {"a": 1}, 1),
        ('{"a":1}', '{"a": 1}', 1),
        ({"a": True}, "{'a': True}", 1),
        ('{"a": "1"}', {"a": 1}, 0),
        ("{'a': 1}", {"a": 1}, 0),
        ("I don't know", {"a": 1}, 0),
        ("[see above]", "[see above]", 1),
    ],
)
def test_deepdiff_reads_json_from_text(reply, expected, equal):
    assert score("deepdiff", actual=reply, ground_truth=expected) == equal


ARGS, ARGS_TEXT = {"city": "Oslo"}, '{"city": "Oslo"}'
OPENAI = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": ARGS_TEXT}}
TOOL_METRICS = ["ragas.tool_call_accuracy", "ragas.tool_call_f1"]


def calls(metric, called, reference, **config):
    return score(metric, config, tools_called=called, reference_tool_calls=reference)


@pytest.mark.parametrize("metric", TOOL_METRICS)
@pytest.mark.parametrize(
    "call",
    [
        {"name": "weather", "arguments": ARGS},
        {"name": "weather", "arguments": ARGS_TEXT},
        {"name": "weather", "args": ARGS_TEXT},
        OPENAI,
        {"role": "assistant", "content": None, "tool_calls": [OPENAI]},
        {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": ARGS_TEXT},
        {"type": "tool_use", "id": "t1", "name": "weather", "input": ARGS},
        {"name": "weather", "args": ARGS, "id": None, "type": "tool_call"},
        {"tool": "weather", "tool_input": ARGS, "log": ""},
        {"name": "weather", "input_parameters": ARGS, "description": None, "output": "Rain"},
        {"name": "weather", "kwargs": ARGS},
        {"action": "weather", "action_input": ARGS},
        {"role": "assistant", "content": None, "function_call": OPENAI["function"]},
        {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": ARGS}}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "weather", "input": ARGS}}]},
        {"functionCall": {"name": "weather", "args": ARGS}},
        {"toolUse": {"toolUseId": "t1", "name": "weather", "input": ARGS}},
    ],
)
def test_a_tool_call_in_another_tools_shape_is_read(metric, call):
    made = [{"name": "weather", "args": args} for args in (ARGS, {}, {"city": "Rome"})]

    assert [calls(metric, [each], [call]) for each in made] == [1, 0, 0]
    assert calls(metric, [call], made[:1]) == 1


@pytest.mark.parametrize("metric", TOOL_METRICS)
@pytest.mark.parametrize("reference", ["weather", {"name": "weather"}, {"tool_name": "weather"}])
def test_a_name_alone_accepts_any_arguments(metric, reference):
    wrong = outcome(metric, tools_called=[{"name": "time"}], reference_tool_calls=[reference])

    assert calls(metric, [{"name": "weather", "args": ARGS}], [reference]) == 1
    assert (wrong.values, wrong.details) == (
        {"score": 0},
        {"called": ["time {}"], "expected": ["weather"]},
    )


@pytest.mark.parametrize("metric", TOOL_METRICS)
def test_names_and_whole_calls_mix_in_any_order(metric):
    made = [{"name": "f", "args": {"n": 1}}, {"name": "f", "args": {"n": 2}}]
    config = {"strict_order": False} if "accuracy" in metric else {}

    assert calls(metric, made, ["f", made[0]], **config) == 1
    assert calls(metric, made[:1], [{"name": "f", "args": {}}]) == 0


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"name": "weather", "argumnets": ARGS}, "unknown key 'argumnets'. Did you mean"),
        ({"name": "weather", "city": "Oslo"}, "unknown key 'city'"),
        ({"weather": {"city": ["Oslo"]}}, "unknown key 'weather'"),
        ({"name": "weather", "args": ARGS, "input": ARGS}, "its arguments twice"),
        ({"name": "weather", "arguments": "{city"}, "are not an object"),
        ({"args": ARGS}, "has no name"),
        ("weather(city='Oslo')", "is not a tool's name"),
    ],
)
def test_a_reference_call_that_cannot_be_read_is_refused(reference, message):
    assert message in calls(TOOL_METRICS[0], [{"name": "weather"}], [reference])


@pytest.mark.parametrize("metric", TOOL_METRICS)
@pytest.mark.parametrize(("name", "arguments"), [("f", '{"a": '), ("f", "[1]"), (None, "{}")])
def test_a_models_malformed_call_is_wrong_and_no_error(metric, name, arguments):
    assert calls(metric, [tool_call("c1", name, arguments)], [{"name": "f", "args": {}}]) == 0


def as_list(text, metric="aidial_rag_eval.retrieval", kind="texts"):
    return input_value(metric, "chunks", Input(Source(data="f"), kind), text)


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("['a', 'b', 'c']", ["a", "b", "c"]),
        ("['a' 'b'\n 'c']", ["a", "b", "c"]),
        ("""["it's", 'a "b"', 'c\\nd, e|f']""", ["it's", 'a "b"', "c\nd, e|f"]),
        ('["a" "b"]', ["a", "b"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ("[np.str_('a'), np.str_('b')]", ["a", "b"]),
        ("[ 1 -2 30]", ["1", "-2", "30"]),
        ("('a', 'b')", ["a", "b"]),
        ("{'a', 'b'}", ["a", "b"]),
        ('```json\n["a", "b"]\n```', ["a", "b"]),
        ('["a|b"]', ["a|b"]),
    ],
)
def test_a_list_is_read_as_pandas_and_numpy_write_it(text, items):
    assert as_list(text) == items


def test_calls_are_read_as_numpy_writes_them():
    text = "[{'name': 'f', 'args': {'ok': True}}\n {'name': 'g', 'args': None}]"

    assert as_list(text, kind="list") == [
        {"name": "f", "args": {"ok": True}},
        {"name": "g", "args": None},
    ]


@pytest.mark.parametrize(
    ("text", "metric"),
    [
        ("a|b|c", "contains"),
        ("The first chunk. | The second chunk.", "ragas.faithfulness"),
        ("a ||| b", "ragas.faithfulness"),
        ("a;b", "contains"),
        ("doc1, doc2, doc3", "aidial_rag_eval.retrieval"),
        ("red, blue", "set_comparison"),
        ("red\nblue", "set_comparison"),
        ("[red, blue]", "set_comparison"),
        ("['a' 'b' ... 'y' 'z']", "contains"),
        ("['a', 'b", "contains"),
    ],
)
def test_a_text_that_may_be_a_joined_list_is_refused(text, metric):
    with pytest.raises(NotScorable, match=r'(?s)needs a list, but .* as JSON: \["a", "b"]'):
        as_list(text, metric)


@pytest.mark.parametrize(
    ("text", "metric"),
    [
        ("Paris, France", "contains"),
        ("P(A|B)", "contains"),
        ("|x|", "contains"),
        ("(3, 5)", "contains"),
        ("1,200", "set_comparison"),
        ("Returns are free; refunds take a week, or less.", "ragas.faithfulness"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "ragas.faithfulness"),
        ("a | b\n--- | ---\n1 | 2", "ragas.faithfulness"),
        ("[1] Smith says so [2]", "ragas.faithfulness"),
        ("[__import__('os').getcwd()]", "contains"),
    ],
)
def test_a_text_that_is_one_item_stays_one(text, metric):
    assert as_list(text, metric) == [text]
