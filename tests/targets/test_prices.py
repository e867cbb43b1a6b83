import genai_prices
import pytest

from evalsite.core.targets.calls import Usage
from evalsite.core.targets.prices import cost_of, has_price
from tests.targets.calling import spec_of

LOCAL = "http://127.0.0.1:8000/v1"
USAGE = Usage(input_tokens=10_000, output_tokens=2000, cached_tokens=4000)


@pytest.mark.parametrize(
    ("price", "dollars"),
    [({"input": 1, "output": 5}, 0.02), ({"input": 1, "output": 5, "cached_input": 0.5}, 0.018)],
)
def test_the_targets_own_price_comes_first(price, dollars):
    assert cost_of(spec_of(url=LOCAL, model="gpt-4o", price=price), USAGE) == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("url", "model", "provider"),
    [
        ("https://api.openai.com/v1", "gpt-4o-mini-2024-07-18", "openai"),
        ("https://api.anthropic.com/v1", "claude-sonnet-4-5", "anthropic"),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile", "groq"),
        ("https://gateway.example/v1", "gpt-4o", "openai"),
        (LOCAL, "gpt-4o", "openai"),
    ],
)
def test_list_prices_are_those_of_genai_prices(url, model, provider):
    usage = genai_prices.Usage(input_tokens=10_000, output_tokens=2000, cache_read_tokens=4000)
    expected = genai_prices.calc_price(usage, model, provider_id=provider).total_price

    assert cost_of(spec_of(url=url, model=model), USAGE) == float(expected) > 0


@pytest.mark.parametrize("url", [LOCAL, "https://models.example/v1"])
@pytest.mark.parametrize("model", ["smol", "llama-3.3-70b-versatile", "gpt-oss-20b", ""])
def test_a_self_hosted_model_has_no_price(url, model):
    spec = spec_of(url=url, model=model)

    assert (has_price(spec), cost_of(spec, USAGE)) == (False, None)


def test_unknown_usage_has_no_cost_unless_the_target_is_free():
    assert cost_of(spec_of(url=LOCAL, model="gpt-4o"), Usage()) is None
    assert cost_of(spec_of(price={"input": 1, "output": 0}), Usage()) is None
    assert cost_of(spec_of(price={"input": 0, "output": 0}), Usage()) == 0


def test_more_cached_tokens_than_input_do_not_break_the_price():
    assert cost_of(spec_of(url=LOCAL, model="gpt-4o"), Usage(10, 0, 99, None, 99)) > 0
