"""List prices, from the data that ships with genai-prices."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

import genai_prices

from evalsite.core.targets.calls import Usage


def find_pricer(model: str, url: str | None) -> Callable[[Usage], float | None] | None:
    """Prices the model at the provider with this address, or at its maker without one."""
    try:
        nothing = genai_prices.Usage(input_tokens=0)
        found = genai_prices.calc_price(nothing, model, provider_api_url=url)
    except LookupError:
        return None

    @lru_cache(maxsize=4096)
    def total(at: datetime, tier: str | None, speed: str | None, **counts: int) -> float:
        processing = "batch" if tier == "batch" else None
        context = {"service_tier": tier, "speed": speed, "processing": processing}
        price = found.model.calc_price(
            genai_prices.Usage(**counts),
            found.provider,
            genai_request_timestamp=at,
            price_context={key: value for key, value in context.items() if value},
        )
        return float(price.total_price)

    def cost(usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        now = datetime.now(UTC).replace(second=0, microsecond=0)
        counts = _counts(usage, usage.input_tokens, usage.output_tokens)
        return total(now, usage.service_tier, usage.speed, **counts)

    return cost


def _counts(usage: Usage, tokens_in: int, tokens_out: int) -> dict[str, int]:
    """In the list's units. It refuses a part that is larger than its whole."""
    read = min(usage.cached_tokens or 0, tokens_in)
    written = min(usage.cache_write_tokens or 0, tokens_in - read)
    parts = {
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": min(usage.cache_write_1h_tokens or 0, written),
        "input_audio_tokens": min(usage.audio_input_tokens or 0, tokens_in - read - written),
        "output_audio_tokens": min(usage.audio_output_tokens or 0, tokens_out),
        "web_searches": usage.web_searches,
        "storage_searches": usage.file_searches,
    }
    counts = {unit: count for unit, count in parts.items() if count}
    if "input_audio_tokens" in counts:  # Replies don't say how much of the audio was cached.
        counts |= {"cache_audio_read_tokens": 0, "cache_audio_write_tokens": 0}
    return {"input_tokens": tokens_in, "output_tokens": tokens_out, **counts}
