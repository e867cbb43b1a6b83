"""What repeats of one case say about trying it several times."""

from math import comb


def pass_at(k: int, passes: int, tries: int) -> float:
    """pass@k: the unbiased estimate of the chance that at least one of k tries passes."""
    return 1 - comb(tries - passes, k) / comb(tries, k)


def pass_all(k: int, passes: int, tries: int) -> float:
    """pass^k: the unbiased estimate of the chance that all of k tries pass."""
    return comb(passes, k) / comb(tries, k)
