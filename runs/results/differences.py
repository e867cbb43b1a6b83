"""Pairs the cases of two runs, and gives a comparison's statistics from one pass over them."""

from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, MutableSequence
from functools import partial
from heapq import nlargest
from itertools import islice, zip_longest
from operator import attrgetter
from typing import NamedTuple

from datasets.services import load_cases
from evalsite.core.metrics.spec import Output
from evalsite.core.statistics.paired import Difference, Pairs, holm, verdict_for
from evalsite.core.statistics.scores import TOLERANCE
from evalsite.core.statistics.slices import Labelled, Scores, moved_slices
from evalsite.core.summary import (
    MOVES,
    CaseScore,
    Move,
    MovedCase,
    OutputComparison,
    PairCounts,
    Slice,
)
from runs.results.cases import CASES_AT_A_TIME, labels_of
from runs.results.compared import Side
from runs.results.rules import Rules, Values
from runs.results.tally import tidy
from runs.results.trials import CaseResult

LISTED_CASES = 500
LISTED_SLICES = 20

Test = Callable[[Pairs], Difference]
Pair = tuple[CaseResult, CaseResult]


class Paired(NamedTuple):
    """One case in both runs, by the candidate's rules, on the outputs that the runs share."""

    before: Values
    after: Values
    scores: tuple[float, float] | None
    # The same, had the candidate scored 0 wherever an error left it without a value.
    at_worst: tuple[float, float] | None
    passed: tuple[bool | None, bool | None]

    @property
    def move(self) -> Move | None:
        if self.passed == (True, False):
            return "broken"
        if self.passed == (False, True):
            return "fixed"
        if self.scores is None or abs(self.scores[1] - self.scores[0]) <= TOLERANCE:
            return None
        return "lower" if self.scores[1] < self.scores[0] else "higher"


class SharedRules:
    """Puts a base's cases and a candidate's on one footing. `given` are the outputs both gave."""

    def __init__(self, base: Rules, rules: Rules, given: Collection[str]) -> None:
        self._rules = rules
        self.outputs = {
            key: output
            for key, output in rules.outputs.items()
            if key in given and key in base.outputs and _alike(output, base.outputs[key])
        }
        self._theirs, self._ours = (
            [own.keys.index(key) if key in self.outputs else None for key in rules.keys]
            for own in (base, rules)
        )
        # With no scored output in common, each case's own score stands in.
        self._by_score = all(self._ours[column] is None for column in rules.weights)
        self._known: dict[tuple[Values, Values], Paired] = {}

    def pair(self, base: CaseResult, candidate: CaseResult) -> Paired:
        if base.lost or candidate.lost or self._by_score:
            return self._pair(base, candidate)
        # Pass/fail runs have only a handful of distinct results.
        if (found := self._known.get((base.values, candidate.values))) is None:
            found = self._pair(base, candidate)
            if len(self._known) < 4096:
                self._known[base.values, candidate.values] = found
        return found

    def _pair(self, base: CaseResult, candidate: CaseResult) -> Paired:
        rules = self._rules
        whole = before = tuple(None if at is None else base.values[at] for at in self._theirs)
        after = tuple(None if at is None else candidate.values[at] for at in self._ours)
        kept = max(0, candidate.repeats - candidate.lost) / candidate.repeats
        if base.lost or candidate.lost:
            # An output that an error took from one run is left out of the other too.
            before, after = _where(before, after), _where(after, before)
        passed: tuple[bool | None, bool | None]
        if self._by_score:
            scores = _both(base.score, candidate.score)
            at_worst = _both(base.score, (candidate.score or 0.0) * kept)
            passed = (base.passed, candidate.passed) if scores else (None, None)
        else:
            scores = _both(rules.score(before), rules.score(after))
            worst = _where(tuple((new or 0.0) * kept for new in after), whole)
            at_worst = _both(rules.score(whole), rules.score(worst))
            passed = rules.passes(before), rules.passes(after)
        return Paired(before, after, scores, at_worst if candidate.lost else scores, passed)


def _alike(one: Output, other: Output) -> bool:
    return (one.bounded, one.lower_is_better) == (other.bounded, other.lower_is_better)


def _where(values: Values, other: Values) -> Values:
    return tuple(None if has is None else value for value, has in zip(values, other, strict=True))


def _both(old: float | None, new: float | None) -> tuple[float, float] | None:
    return None if old is None or new is None else (old, new)


class _Moved(NamedTuple):
    size: float
    order: int  # of equal moves, the run's first case is listed first
    name: str
    positions: tuple[int, int]
    paired: Paired

    def described(self) -> MovedCase:
        scores = self.paired.scores or (None, None)
        sides = zip(self.positions, scores, self.paired.passed, strict=True)
        return MovedCase(self.name, *(CaseScore(at, tidy(score), ok) for at, score, ok in sides))


class PairedCases:
    def __init__(self, base: Side, candidate: Side) -> None:
        given = base.output_keys & candidate.output_keys
        self._keys = candidate.rules.keys
        self._shared = SharedRules(base.rules, candidate.rules, given)
        self._results: Counter[Paired] = Counter()
        self._moved: dict[Move, list[_Moved]] = {move: [] for move in MOVES}
        # By their scores, the candidate's cases: what a search for slices needs of them.
        self._ids: dict[Scores, MutableSequence[int]] = defaultdict(lambda: array("q"))
        self._fields = sorted(candidate.fields)
        pairing = Pairing(base, candidate)
        for pair in pairing:
            self._add(*pair)
        self.counts = dict.fromkeys(PairCounts.__struct_fields__, 0)
        self.counts["unpaired"] = pairing.unpaired
        self.scores: Counter[tuple[float, float]] = Counter()
        self.at_worst: Counter[tuple[float, float]] = Counter()
        for paired, count in self._results.items():
            self._count(paired, count)

    def _add(self, base: CaseResult, candidate: CaseResult) -> None:
        paired = self._shared.pair(base, candidate)
        self._results[paired] += 1
        if paired.scores:
            self._ids[paired.scores].append(candidate.case_id)
        if move := paired.move:
            old, new = paired.scores or (0.0, 0.0)
            size, positions = round(abs(new - old), 9), (base.position, candidate.position)
            moved = self._moved[move]
            moved.append(_Moved(size, -candidate.position, candidate.name, positions, paired))
            if len(moved) > 4 * LISTED_CASES:
                moved[:] = nlargest(LISTED_CASES, moved)

    def _count(self, paired: Paired, count: int) -> None:
        if paired.move:
            self.counts[paired.move] += count
        if paired.at_worst:
            self.at_worst[paired.at_worst] += count
        if paired.scores is None:
            self.counts["unscored"] += count
            return
        old, new = paired.scores
        self.scores[old, new] += count
        self.counts["paired"] += count
        if abs(new - old) > TOLERANCE:
            self.counts["better" if new > old else "worse"] += count

    def listed(self, move: Move) -> list[MovedCase]:
        """The cases that moved furthest that way."""
        return [each.described() for each in nlargest(LISTED_CASES, self._moved[move])]

    def slices(self) -> list[Slice]:
        """Worst first."""
        moved, still = (partial(self._labelled, moved=each) for each in (True, False))
        found = [
            Slice(*label, tidy(each.value), [tidy(end) for end in each.interval], each.cases)
            for label, each in moved_slices(self.scores, moved(), still).items()
        ]
        return sorted(found, key=attrgetter("difference", "field", "value"))[:LISTED_SLICES]

    def _labelled(self, *, moved: bool) -> Labelled:
        chosen = [pair for pair in self._ids if (abs(pair[1] - pair[0]) > TOLERANCE) == moved]
        cases = ((pair, case_id) for pair in chosen for case_id in self._ids[pair])
        while batch := list(islice(cases, CASES_AT_A_TIME)):
            loaded = load_cases([case_id for _, case_id in batch])
            for (pair, _), case in zip(batch, loaded, strict=True):
                turns = case.turn_data()
                yield (
                    pair,
                    {
                        (field, label)
                        for field in self._fields
                        for label in labels_of(turn.get(field) for turn in turns)
                    },
                )

    def output_differences(self, test: Test) -> dict[str, OutputComparison]:
        found = {}
        for key, output in self._shared.outputs.items():
            column, pairs = self._keys.index(key), Counter[tuple[float, float]]()
            for paired, count in self._results.items():
                if pair := _both(paired.before[column], paired.after[column]):
                    pairs[pair] += count
            if pairs:
                found[key] = _output_difference(pairs, output, test)
        adjusted = holm([each.p_value for each in found.values()])
        for each, p_value in zip(found.values(), adjusted, strict=True):
            gain = -each.difference if each.lower_is_better else each.difference
            each.adjusted_p_value, each.verdict = p_value, verdict_for(gain, p_value)
        return found


def _output_difference(pairs: Pairs, output: Output, test: Test) -> OutputComparison:
    """In the output's own units. One with no bounds is measured on the range that was seen."""
    origin, unit = (1.0, -1.0) if output.lower_is_better else (0.0, 1.0)
    if not output.bounded:
        seen = [0.0, *(value for pair in pairs for value in pair)]
        origin, unit = min(seen), (max(seen) - min(seen)) or 1.0
        scaled: Counter[tuple[float, float]] = Counter()
        for (old, new), count in pairs.items():
            scaled[(old - origin) / unit, (new - origin) / unit] += count
        pairs = scaled
    found = test(pairs)
    return OutputComparison(
        verdict=found.verdict,
        difference=tidy(found.value * unit + 0.0),
        interval=sorted(tidy(end * unit) for end in found.interval),
        p_value=found.p_value,
        base=tidy(origin + found.base * unit),
        candidate=tidy(origin + found.candidate * unit),
        cases=found.cases,
        lower_is_better=output.lower_is_better,
        bounded=output.bounded,
        adjusted_p_value=found.p_value,
    )


class Pairing:
    """Iterates over (base, candidate) pairs; after that, `unpaired` counts the cases left out."""

    def __init__(self, base: Side, candidate: Side) -> None:
        fields = None
        if base.fields_read != candidate.fields_read:
            # Their fingerprints would differ even for the very same case.
            read = (base.fields_read or set()) | (candidate.fields_read or set())
            fields = sorted(read & base.fields & candidate.fields)
        self._streams = base.cases(fields), candidate.cases(fields)
        self._reads_fields = bool(candidate.fields_read if fields is None else fields)
        self._waiting: tuple[dict[str, CaseResult], ...] = {}, {}
        self._changed: list[Pair] = []
        self.unpaired = 0

    def __iter__(self) -> Iterator[Pair]:
        for base, candidate in self._by_name():
            if base.fingerprint == candidate.fingerprint:
                yield base, candidate
            else:
                self._changed.append((base, candidate))
        yield from self._by_content()

    def _by_name(self) -> Iterator[Pair]:
        """Walks both runs in step, so that only the cases out of order are held in memory."""
        bases, candidates = self._waiting
        for base, candidate in zip_longest(*self._streams):
            if base and candidate and base.name == candidate.name:
                yield base, candidate
                continue
            if base and base.name in candidates:
                yield base, candidates.pop(base.name)
            elif base:
                bases[base.name] = base
            if candidate and candidate.name in bases:
                yield bases.pop(candidate.name), candidate
            elif candidate:
                candidates[candidate.name] = candidate

    def _by_content(self) -> Iterator[Pair]:
        """Renamed and renumbered cases. A name that is left over on both sides counts once."""
        bases, candidates = self._waiting
        for base, candidate in self._changed:
            bases[base.name], candidates[candidate.name] = base, candidate
        alike: dict[str, deque[CaseResult]] = defaultdict(deque)
        for base in bases.values() if self._reads_fields else ():
            alike[base.fingerprint].append(base)
        for candidate in list(candidates.values()):
            if alike.get(candidate.fingerprint):
                base = alike[candidate.fingerprint].popleft()
                del bases[base.name], candidates[candidate.name]
                yield base, candidate
        self.unpaired = len(bases.keys() | candidates.keys())
