"""What a call costs: the target's own price, else what was billed, else the list price."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from urllib.parse import urlsplit

from msgspec import structs

from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.core.targets.addresses import as_ip
from evalsite.core.targets.calls import Usage
from evalsite.core.targets.spec import Price, TargetSpec

Pricer = Callable[[Usage], float | None]

# Only their makers serve these models, so the list price holds behind any gateway. An open
# model's price depends on who hosts it.
_PROPRIETARY = re.compile(r"gpt-(?!oss)|chatgpt-|o\d(-|$)|text-embedding-|claude-|gemini-|grok-")


def has_price(spec: TargetSpec) -> bool:
    """A function says what each of its calls has cost."""
    return spec.price is not None or bool(spec.python) or _listed(spec, spec.model) is not None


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
    _listed(spec, spec.model)  # The list is loaded now, and not while calls are being timed.
    return partial(_providers_cost, spec)


def _providers_cost(spec: TargetSpec, usage: Usage) -> float | None:
    if usage.billed is not None:
        return usage.billed
    if usage.iterations:
        costs = [_providers_cost(spec, each) for each in usage.iterations]
        return None if None in costs else sum(filter(None, costs))
    # A deployment or an alias may be called anything, so the model that answered comes first.
    pricer = _listed(spec, usage.model) or _listed(spec, spec.model)
    if pricer is None:
        return None
    if usage.service_tier is None and isinstance(asked := spec.params.get("service_tier"), str):
        usage = structs.replace(usage, service_tier=asked)
    return pricer(usage)


def _listed(spec: TargetSpec, model: str | None) -> Pricer | None:
    return _list_pricer(spec.url, model) if model and spec.protocol in CHAT_PROTOCOLS else None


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
def _list_pricer(url: str, model: str) -> Pricer | None:
    host = urlsplit(url).hostname or ""
    is_hosted = url.startswith("https:") and "." in host and as_ip(host) is None
    is_proprietary = bool(_PROPRIETARY.match(model.lower()))
    if not (is_hosted or is_proprietary):
        return None
    # Late, because the price list takes longer to import than a small run takes.
    from evalsite.core.targets.price_list import find_pricer

    return find_pricer(model, url) or (find_pricer(model, None) if is_proprietary else None)
