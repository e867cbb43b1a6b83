"""Whether scores that keep coming have dropped, and whether two groups of them differ."""

from math import hypot, log1p

from msgspec import Struct

from evalsite.core.statistics.scores import Interval, Moments

REFERENCE_SIZE = 1000
# The drop that is found soonest, counted from the lower end of the reference's interval.
AIMED_DROP = 0.08
RINGS_AT = 8.0
# Near a perfect score, a few failures that come close together by chance would ring.
LEAST_VARIANCE = 0.03


class Watch(Struct):
    """A CUSUM of bets against "the mean is at least `floor`", which holds for graded scores too.

    `evidence` returns to 0 while the scores are as they were. The `recent` sums are of the scores
    since it last was 0.
    """

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    floor: float = 0.0
    stake: float = 0.0
    evidence: float = 0.0
    recent_count: int = 0
    recent_total: float = 0.0
    has_dropped: bool = False

    @property
    def status(self) -> str:
        if self.count < REFERENCE_SIZE:
            return "learning"
        return "dropped" if self.has_dropped else "steady"

    @property
    def reference(self) -> Moments:
        return Moments(self.count, self.total, self.squares)

    def add(self, score: float) -> None:
        if self.count < REFERENCE_SIZE:
            self._learn(score)
            return
        # Capped, so that a recovery shows as soon after a long drop as after a short one.
        evidence = self.evidence + log1p(self.stake * (self.floor - score))
        self.evidence = min(max(evidence, 0.0), 1.5 * RINGS_AT)
        self.recent_count += 1
        self.recent_total += score
        if self.evidence >= RINGS_AT:
            self.has_dropped = True
        elif not self.evidence:
            self.has_dropped, self.recent_count, self.recent_total = False, 0, 0.0

    def _learn(self, score: float) -> None:
        self.count += 1
        self.total += score
        self.squares += score * score
        if self.count == REFERENCE_SIZE and (interval := self.reference.interval()):
            # The most that scores with this mean can vary. Betting on less rings falsely.
            variance = max((mean := self.total / self.count) * (1 - mean), LEAST_VARIANCE)
            self.floor = interval[0]
            # No single score may lose the whole stake.
            most = 0.9 / max(1 - self.floor, 1e-9)
            self.stake = min(AIMED_DROP / (1.3 * variance + AIMED_DROP**2), most)


def unpaired_difference(base: Moments, candidate: Moments) -> tuple[float, Interval] | None:
    """Candidate minus base, with Newcombe's interval from the two groups' own."""
    old, new, (a, b) = base.mean, candidate.mean, (base.interval(), candidate.interval())
    if old is None or new is None or not (a and b):
        return None
    below, above = hypot(new - b[0], a[1] - old), hypot(b[1] - new, old - a[0])
    return new - old, (new - old - below, new - old + above)
