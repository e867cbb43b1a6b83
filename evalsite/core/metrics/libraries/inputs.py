"""The inputs that the libraries' metrics have in common."""

from typing import Annotated

from evalsite.core.metrics.interface import NotScorable, about

Question = Annotated[str, about("What the user asked.")]
Answer = Annotated[str, about("The answer to judge.")]
Reference = Annotated[str, about("The expected answer.")]
Contexts = Annotated[list[str], about("The retrieved chunks, best first.")]


def refuse_empty(**inputs: str | list[str]) -> None:
    """The libraries raise bare assertions for these, or pay a judge to read nothing."""
    for name, value in inputs.items():
        if not (value.strip() if isinstance(value, str) else value):
            raise NotScorable(f"The input '{name}' is empty, so there is nothing to judge.")


def check_count(verdicts: int, judged: int, what: str) -> None:
    """The libraries divide by however many verdicts came, so one "yes" would score 1."""
    if verdicts != judged:
        raise NotScorable(f"The judge gave {verdicts} verdicts for {judged} {what}.")
