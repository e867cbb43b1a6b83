"""The evaluators that every project has without making them."""

from typing import Any

from msgspec import Struct


class ReadyEvaluator(Struct, frozen=True):
    name: str
    description: str
    config: dict[str, Any]


_READY = (
    ReadyEvaluator(
        "correctness",
        "Whether the answer agrees with the expected output.",
        {
            "prompt": (
                "Decide whether the answer is correct, taking the expected output as the truth. "
                "It passes if it states the expected output's essential facts and contradicts "
                "none of them. Wording, order, format and further true detail don't matter. It "
                "fails if it leaves an essential fact out, hedges between different answers, or "
                "declines to answer."
            ),
            "required_inputs": ["expected_output"],
        },
    ),
    ReadyEvaluator(
        "rubric",
        "Whether the answer does all that a rubric asks. The rubric is a field or a constant.",
        {
            "prompt": (
                "Go through the rubric point by point, and check each against the answer. The "
                "answer passes only if it meets every point. Judge by the rubric alone, and give "
                "no credit for length or for a confident tone."
            ),
            "required_inputs": ["rubric"],
        },
    ),
    ReadyEvaluator(
        "groundedness",
        "Whether the context supports every claim of the answer.",
        {
            "prompt": (
                "Check each factual claim of the answer against the context, and use no other "
                "knowledge. The answer passes if the context supports them all. Saying that the "
                "context doesn't hold the answer passes too."
            ),
            "required_inputs": ["context"],
        },
    ),
    ReadyEvaluator(
        "helpfulness",
        "How well the answer serves the user, from 1 to 5, scored from 0 to 1.",
        {
            "prompt": (
                "Rate how well the answer serves what the user last asked for. 1: irrelevant or "
                "misleading. 2: on the subject but of little use. 3: useful, with a clear gap. "
                "4: complete, with small faults. 5: complete, clear and to the point. Length is "
                "no merit."
            ),
            "schema": {
                "type": "object",
                "properties": {
                    "reason": {"type": "string"},
                    "rating": {
                        "type": "integer",
                        "enum": [1, 2, 3, 4, 5],
                        "description": "From 1 (useless) to 5 (ideal).",
                    },
                },
                "required": ["reason", "rating"],
            },
        },
    ),
)
READY_EVALUATORS = {each.name: each for each in _READY}
