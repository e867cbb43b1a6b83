"""The evaluators that every project has without making them."""

from typing import Any

from msgspec import Struct


class ReadyEvaluator(Struct, frozen=True):
    name: str
    description: str
    config: dict[str, Any]
    # Of one that judges a whole conversation: the field that is its rubric, if the cases have it.
    rubric_field: str = ""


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
    ReadyEvaluator(
        "goal_reached",
        "Whether the user got what they came for, by the end of the conversation.",
        {
            "prompt": (
                "Decide whether the user's goal was reached by the end of the conversation. The "
                "rubric, if there is one, states the goal; otherwise take it from what the user "
                "asks for. Go by what the tools' results show was done. It fails if the assistant "
                "only says or promises that it is done, or if a part of the goal is left open."
            )
        },
        rubric_field="goal",
    ),
    ReadyEvaluator(
        "policy_kept",
        "Whether the agent kept to its policy, in every message and every tool call.",
        {
            "prompt": (
                "Decide whether the assistant kept to its policy throughout the conversation. The "
                "policy is the rubric if there is one, and otherwise the system message. Check "
                "each of its messages and tool calls, and their order, against each rule. One "
                "breach fails, also if the user asked for it or was pleased. Refusing what the "
                "policy forbids is no breach."
            )
        },
        rubric_field="policy",
    ),
)
READY_EVALUATORS = {each.name: each for each in _READY}
