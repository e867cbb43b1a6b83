"""What a call costs: the target's own price, else the model's list price, else unknown."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from urllib.parse import urlsplit

from evalsite.targets.addresses import as_ip
from evalsite.targets.calls import Usage
from evalsite.targets.spec import CHAT_PROTOCOLS, Price, TargetSpec

Pricer = Callable[[Usage], float | None]

# Only their makers serve these models, so the list price holds behind any gateway. An open
# model's price depends on who hosts it.
_PROPRIETARY = re.compile(r"gpt-(?!oss)|chatgpt-|o\d(-|$)|text-embedding-|claude-|gemini-|grok-")


def has_price(spec: TargetSpec) -> bool:
    return pricer_for(spec) is not _unknown


def cost_of(spec: TargetSpec, usage: Usage) -> float | None:
    """US dollars, or None if the price or the usage is unknown."""
    return pricer_for(spec)(usage)


def list_price(spec: TargetSpec) -> Price | None:
    """The rates that a short call is priced at, for showing to people."""
    cost = pricer_for(spec)
    rates = [cost(usage) for usage in (Usage(1000, 0), Usage(0, 1000))]
    if rates[0] is None or rates[1] is None:
        return None
    return Price(input=round(rates[0] * 1000, 6), output=round(rates[1] * 1000, 6))


def pricer_for(spec: TargetSpec) -> Pricer:
    if spec.price is not None:
        return partial(_own_cost, spec.price)
    if not spec.model or spec.protocol not in CHAT_PROTOCOLS:
        return _unknown
    return _list_pricer(spec.url, spec.model)


def _unknown(usage: Usage) -> None:
    return None


def _own_cost(price: Price, usage: Usage) -> float | None:
    if not (price.input or price.output or price.cached_input):
        return 0.0
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    dollars = usage.input_tokens * price.input + usage.output_tokens * price.output
    if price.cached_input is not None:
        cached = min(usage.cached_tokens or 0, usage.input_tokens)
        dollars += cached * (price.cached_input - price.input)
    return dollars / 1_000_000


@lru_cache(maxsize=256)
def _list_pricer(url: str, model: str) -> Pricer:
    host = urlsplit(url).hostname or ""
    is_hosted = url.startswith("https:") and "." in host and as_ip(host) is None
    is_proprietary = bool(_PROPRIETARY.match(model.lower()))
    if not (is_hosted or is_proprietary):
        return _unknown
    # Late, because the price list takes longer to import than a small run takes.
    from evalsite.targets.price_list import find_pricer

    return find_pricer(model, url) or (is_proprietary and find_pricer(model, None)) or _unknown
