"""Finds each case of one run in another."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import zip_longest

from runs.results.compared import Side
from runs.results.trials import CaseResult

Pair = tuple[CaseResult, CaseResult]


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
