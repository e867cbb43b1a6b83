"""A run's results by case: from the stored blocks, or from the trials while it is going."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import msgspec

from datasets.services import load_cases
from evalsite.core.cases.values import CaseValue
from evalsite.jsontext import as_text
from runs.models import Run
from runs.results.models import CaseBlock
from runs.results.rules import Rules
from runs.results.trials import CaseFolder, CaseResult, stretches

# The ways to filter cases. Each but `all` is a property of a case, and each is a count of a block.
KINDS = ("all", "failing", "flaky", "errored")

CASES_AT_A_TIME = 1000
_LONGEST_LABEL = 120
_unpack = msgspec.msgpack.Decoder(list[CaseResult]).decode


def is_stored(run: Run) -> bool:
    return not run.is_active and run.summary is not None


def count_kinds(cases: list[CaseResult]) -> dict[str, int]:
    unclean = [case for case in cases if case.passes < case.tries or case.errors or not case.passed]
    return {"all": len(cases)} | {kind: sum(map(attrgetter(kind), unclean)) for kind in KINDS[1:]}


def pack(run: Run, target: int, index: int, cases: list[CaseResult]) -> CaseBlock:
    packed = msgspec.msgpack.encode(cases)
    return CaseBlock(run=run, target=target, index=index, packed=packed, **count_kinds(cases))


def case_results(
    run: Run, target: int = 0, kind: str = "all", skip: int = 0
) -> Iterator[CaseResult]:
    """The finished cases of a kind, in the run's order, read as they are asked for."""
    if is_stored(run):
        block_ids, skip = _blocks_after(run, target, kind, skip)
        lists = map(_read_block, block_ids)
    else:
        folder = CaseFolder(Rules(run.frozen))
        lists = map(folder.fold, (by_target[target] for by_target in stretches(run)))
    cases: Iterator[CaseResult] = chain.from_iterable(lists)
    return islice(cases if kind == "all" else filter(attrgetter(kind), cases), skip, None)


def with_data(results: Iterator[CaseResult]) -> Iterator[tuple[CaseResult, CaseValue]]:
    """Each result beside its case, as the run pinned it."""
    while batch := list(islice(results, CASES_AT_A_TIME)):
        yield from zip(batch, load_cases([each.case_id for each in batch]), strict=True)


def labels_of(values: Iterable[Any]) -> set[str]:
    """The groups that a case is in, by its turns' values. Each item of a list is one."""
    items = (item for each in values for item in (each if isinstance(each, list) else [each]))
    labels = {as_text(item).strip()[:_LONGEST_LABEL] for item in items if item is not None}
    return labels - {""} or {""}


def _blocks_after(run: Run, target: int, kind: str, skip: int) -> tuple[list[int], int]:
    blocks = CaseBlock.objects.filter(run=run, target=target).order_by("index")
    wanted: list[int] = []
    for block_id, count in blocks.values_list("id", kind):
        if not wanted and count <= skip:
            skip -= count
        elif count:
            wanted.append(block_id)
    return wanted, skip


def _read_block(block_id: int) -> list[CaseResult]:
    # A resume or a retry may have replaced it since the ids were read.
    found = CaseBlock.objects.filter(id=block_id).values_list("packed", flat=True)
    return [case for packed in found for case in _unpack(packed)]
