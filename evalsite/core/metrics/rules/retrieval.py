"""DIAL RAG Eval's measure of retrieval, which needs no judge and so no library."""

import re
from typing import Annotated, Literal

from evalsite.core.metrics.interface import Metric, NotScorable, Output, Scores, Value, about
from evalsite.core.metrics.rules.typography import folded, is_mark, is_minus, plain, single_spaced

Matcher = Annotated[
    Literal["citation", "exact"],
    about("`citation` finds a fact in a chunk, letter case and punctuation aside; `exact` needs "
          "the whole chunk to equal it."),
]  # fmt: skip
Facts = Annotated[list[str], about("The passages that should be retrieved.")]
Chunks = Annotated[list[str], about("The retrieved chunks, best first.")]


class Retrieval(Metric, frozen=True):
    """How well the retrieved chunks cover the expected facts."""

    id = "aidial_rag_eval.retrieval"
    title = "DIAL RAG Eval: Retrieval"
    outputs = (
        Output("recall", "The share of the facts that were found."),
        Output("precision", "The share of the chunks that hold a fact."),
        Output("f1", "The harmonic mean of recall and precision."),
        Output("mrr", "The mean over the facts of 1 / the position of the first chunk with it."),
    )

    matcher: Matcher = "citation"

    def score(self, *, ground_truth_facts: Facts, retrieved_context: Chunks) -> Scores:
        if not ground_truth_facts:
            raise NotScorable("This case lists no facts to retrieve.")
        hits = self._hits(ground_truth_facts, retrieved_context)
        ranks = [row.index(True) if True in row else -1 for row in hits]
        relevance = [sum(column) for column in zip(*hits, strict=True)]
        recall = sum(rank >= 0 for rank in ranks) / len(ranks)
        precision = sum(map(bool, relevance)) / len(relevance) if relevance else 0
        highlight = [
            [fact for fact, hit in zip(ground_truth_facts, column, strict=True) if hit]
            for column in zip(*hits, strict=True)
        ]
        details = {
            "facts_ranks": ranks,
            "context_relevance": relevance,
            "context_highlight": highlight,
        }
        return {
            "recall": Value(recall, details),
            "precision": precision,
            "f1": 2 * precision * recall / (precision + recall) if recall else 0,
            "mrr": sum(1 / (rank + 1) for rank in ranks if rank >= 0) / len(ranks),
        }

    def _hits(self, facts: list[str], chunks: list[str]) -> list[list[bool]]:
        """For each fact, whether each chunk holds it."""
        if self.matcher == "exact":
            return [[fact == chunk for chunk in chunks] for fact in facts]
        facts, chunks = [_cited(fact) for fact in facts], [_cited(chunk) for chunk in chunks]
        if not all(facts):
            raise NotScorable("A fact has no letter or digit, so any chunk would hold it.")
        return [[fact in chunk for chunk in chunks] for fact in facts]


def _cited(text: str) -> str:
    # Trimmed, unlike the library's, which misses the fact "Open daily." in "Open daily".
    return single_spaced(re.sub(r"[^\w\s]|_", _kept, folded(plain(text)).replace("ı", "i")))


def _kept(found: re.Match[str]) -> str:
    """A vowel sign is part of its word, and a minus of its number."""
    return found[0] if is_mark(found[0]) or is_minus(found.string, found.start()) else " "


METRICS = (Retrieval,)
