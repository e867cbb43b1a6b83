"""Reads what a reply says that it used, in each provider's spelling."""

from typing import Any

from msgspec import structs

from evalsite.core.targets.calls import Usage

# A larger count is a server's mistake, and would not fit a database's integer.
MAX_TOKENS = 2**31 - 1
MAX_BILLED = 1_000_000
MAX_ITERATIONS = 1000
TICKS_PER_DOLLAR = 10**10
_SUMMED = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")


def openai_usage(body: Any) -> Usage:
    """Of Chat Completions, Responses and Embeddings, and of services that copy them."""
    if type(body) is not dict or type(usage := body.get("usage")) is not dict:
        return Usage()
    prompt = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    output = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    found = Usage(
        input_tokens=_first_count(usage, "prompt_tokens", "input_tokens"),
        output_tokens=_first_count(usage, "completion_tokens", "output_tokens"),
        cached_tokens=count_at(prompt, "cached_tokens"),
        reasoning_tokens=count_at(output, "reasoning_tokens"),
        cache_write_tokens=count_at(prompt, "cache_write_tokens"),
        audio_input_tokens=count_at(prompt, "audio_tokens"),
        audio_output_tokens=count_at(output, "audio_tokens"),
        web_searches=count_at(usage, "num_search_queries"),
        model=name_at(body, "model"),
        service_tier=name_at(body, "service_tier") or name_at(usage, "service_tier"),
        billed=_billed(usage),
    )
    if found.cached_tokens is None:
        found.cached_tokens = _first_count(usage, "prompt_cache_hit_tokens", "cached_tokens")
    _add_the_rest(found, count_at(usage, "total_tokens"))
    return found


def _add_the_rest(usage: Usage, total: int | None) -> None:
    """Gemini and xAI count reasoning in the total alone, and some gateways the cached input."""
    if total is None or usage.input_tokens is None:
        return
    rest = total - usage.input_tokens - (usage.output_tokens or 0)
    if rest <= 0:
        return
    cached = (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
    if rest == cached != usage.reasoning_tokens:
        usage.input_tokens += rest
    else:
        usage.output_tokens = total - usage.input_tokens
        usage.reasoning_tokens = usage.reasoning_tokens or rest


def anthropic_usage(body: dict[str, Any]) -> Usage:
    if type(usage := body.get("usage")) is not dict:
        return Usage()
    found = _anthropic_counts(usage)
    found.web_searches = count_at(usage.get("server_tool_use"), "web_search_requests")
    found.model, found.billed = name_at(body, "model"), _billed(usage)
    found.service_tier, found.speed = name_at(usage, "service_tier"), name_at(usage, "speed")
    # The totals leave out compactions and advisors, which are billed too.
    listed = usage.get("iterations")
    for each in listed[:MAX_ITERATIONS] if type(listed) is list else ():
        part = _anthropic_counts(each)
        if part.input_tokens is not None and part.output_tokens is not None:
            part.model, part.service_tier = (
                name_at(each, "model") or found.model,
                found.service_tier,
            )
            part.speed = found.speed if part.model == found.model else None
            found.iterations.append(part)
    if not found.iterations:
        return found
    found.iterations[-1].web_searches = found.web_searches
    sums = {
        name: min(sum(getattr(part, name) or 0 for part in found.iterations), MAX_TOKENS)
        for name in _SUMMED
    }
    return structs.replace(found, **sums)


def _anthropic_counts(usage: Any) -> Usage:
    """Anthropic counts cached input apart, where the other protocols include it."""
    if type(usage) is not dict:
        return Usage()
    fresh = count_at(usage, "input_tokens")
    read = count_at(usage, "cache_read_input_tokens")
    written = count_at(usage, "cache_creation_input_tokens")
    all_input = None if fresh is None else min(fresh + (read or 0) + (written or 0), MAX_TOKENS)
    return Usage(
        input_tokens=all_input,
        output_tokens=count_at(usage, "output_tokens"),
        cached_tokens=read,
        reasoning_tokens=count_at(usage.get("output_tokens_details"), "thinking_tokens"),
        cache_write_tokens=written,
        cache_write_1h_tokens=count_at(usage.get("cache_creation"), "ephemeral_1h_input_tokens"),
    )


def _billed(usage: dict[str, Any]) -> float | None:
    cost: Any = usage.get("cost")
    if type(cost) is dict:  # Perplexity
        cost = cost.get("total_cost")
    elif cost is None and type(ticks := usage.get("cost_in_usd_ticks")) is int:  # xAI
        cost = min(ticks, 10**20) / TICKS_PER_DOLLAR
    if not _is_dollars(cost):
        return None
    # With the user's own key at the provider, OpenRouter's `cost` is only its fee.
    if usage.get("is_byok") and type(details := usage.get("cost_details")) is dict:
        upstream: Any = details.get("upstream_inference_cost")
        cost += upstream if _is_dollars(upstream) else 0
    return float(cost)


def _is_dollars(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= MAX_BILLED


def count_at(counts: Any, key: str) -> int | None:
    """The count at this key, if there is a believable one."""
    value = counts.get(key) if type(counts) is dict else None
    return value if type(value) is int and 0 <= value <= MAX_TOKENS else None


def sum_of(counts: Any, *keys: str) -> int:
    return min(sum(count_at(counts, key) or 0 for key in keys), MAX_TOKENS)


def _first_count(counts: Any, key: str, other_key: str) -> int | None:
    found = count_at(counts, key)
    return count_at(counts, other_key) if found is None else found


def name_at(mapping: dict[str, Any], key: str) -> str | None:
    value = mapping.get(key)
    return value[:200] if type(value) is str and value else None
