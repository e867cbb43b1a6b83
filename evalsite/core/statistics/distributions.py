"""The few distribution functions that we need. SciPy would take seconds to import."""

from math import erfc, exp, lgamma, log, log1p, sqrt

ALPHA = 0.05
TAIL = ALPHA / 2
Z = 1.959963984540054  # the normal quantile that leaves TAIL above it

# With both shapes above this, a beta distribution is normal to more digits than anyone reads.
_NEARLY_NORMAL = 1e6
_TINY = 1e-300


def normal_tails(z: float) -> float:
    """The chance that a standard normal value is further than `z` from zero."""
    return erfc(abs(z) / sqrt(2))


def beta_cdf(x: float, a: float, b: float) -> float:
    if not 0 < x < 1:
        return float(x >= 1)
    front = exp(_log_kernel(x, a, b))
    if x < (a + 1) / (a + b + 2):
        return front * _continued_fraction(x, a, b) / a
    return 1 - front * _continued_fraction(1 - x, b, a) / b


def beta_limit(a: float, b: float, *, upper: bool) -> float:
    """The value that leaves TAIL of a Beta(a, b) distribution above it, or below it."""
    mean = a / (a + b)
    guess = mean + (Z if upper else -Z) * sqrt(mean * (1 - mean) / (a + b + 1))
    if min(a, b) > _NEARLY_NORMAL:
        return guess
    return _beta_quantile(1 - TAIL if upper else TAIL, a, b, guess if 0 < guess < 1 else mean)


def student_limit(degrees: float) -> float:
    """The quantile of Student's t that leaves TAIL above it."""
    x = _beta_quantile(ALPHA, degrees / 2, 0.5, degrees / (degrees + Z * Z))
    return sqrt(degrees * (1 - x) / x)


def _beta_quantile(share: float, a: float, b: float, x: float) -> float:
    """Newton's method from `x`, which bisects whenever a step would leave the bracket."""
    low, high = 0.0, 1.0
    for _ in range(100):
        if not 0 < x < 1:
            break
        excess = beta_cdf(x, a, b) - share
        if abs(excess) < 1e-10 or high - low < 1e-15:
            break
        low, high = (low, x) if excess > 0 else (x, high)
        step = x - excess * x * (1 - x) / max(exp(_log_kernel(x, a, b)), _TINY)
        x = step if low < step < high else (low + high) / 2
    return x


def _log_kernel(x: float, a: float, b: float) -> float:
    return lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)


def _continued_fraction(x: float, a: float, b: float) -> float:
    """The incomplete beta function's fraction (DLMF 8.17.22), by Lentz's method."""
    above, below = 1.0, 1 / ((1 - (a + b) * x / (a + 1)) or _TINY)
    value = below
    for m in range(1, 100_000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            below = 1 / ((1 + term * below) or _TINY)
            above = (1 + term / above) or _TINY
            value *= above * below
        if abs(above * below - 1) < 1e-14:
            break
    return value
