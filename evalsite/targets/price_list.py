"""List prices, from the data that ships with genai-prices."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

import genai_prices

from evalsite.targets.calls import Usage


def find_pricer(model: str, url: str | None) -> Callable[[Usage], float | None] | None:
    """Prices the model at the provider with this address, or at its maker without one."""
    try:
        nothing = genai_prices.Usage(input_tokens=0)
        found = genai_prices.calc_price(nothing, model, provider_api_url=url).model
    except LookupError:
        return None

    @lru_cache(maxsize=4096)
    def total(at: datetime, tokens_in: int, tokens_out: int, read: int, written: int) -> float:
        usage = genai_prices.Usage(
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        return float(found.get_prices(at).calc_price(usage)["total_price"])

    def cost(usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        read = min(usage.cached_tokens or 0, usage.input_tokens)
        written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
        now = datetime.now(UTC).replace(second=0, microsecond=0)
        return total(now, usage.input_tokens, usage.output_tokens, read, written)

    return cost
