"""For each judged metric: inputs, what the judge says in turn, and the score by the formula."""

import json
from dataclasses import dataclass, field

QUESTION = "When do you open?"
ANSWER = "We open at nine every day. Parking is free for guests."
EXPECTED = "The shop opens at nine."
CHUNKS = ["We open at nine.", "Gift cards never expire.", "Doors open at 9:00."]


@dataclass
class Judged:
    inputs: dict
    replies: list
    outputs: dict
    config: dict = field(default_factory=dict)

    def script(self, server):
        """Answers each request with the next reply that has the key that it asks for."""
        waiting = list(self.replies)

        def respond(request):
            if request.path.endswith("/embeddings"):
                vectors = [VECTORS[text] for text in request.json["input"]]
                data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
                return {"data": data, "usage": {"prompt_tokens": 4}}
            asked = request.json["response_format"]["json_schema"]["schema"]["properties"]
            reply = next(each for each in waiting if each.keys() == asked.keys())
            waiting.remove(reply)
            return json.dumps(reply)

        server.respond = respond
        return waiting


VECTORS = {QUESTION: [1, 0], "same?": [2, 0], "near?": [3, 4], "far?": [0, 5]}
REASON = {"reason": "Because."}


def verdicts(*words):
    return {"verdicts": [{"verdict": word, "statement": "s", "reason": "r"} for word in words]}


def statements(count, key="statements"):
    return {key: [f"Statement {number}." for number in range(count)]}


def supported(*bits):
    return {"statements": [{"statement": "s", "reason": "r", "verdict": bit} for bit in bits]}


def inference(*segments):
    """One NLI pass over a text of as many sentences, with each one's tags."""
    pronouns = [statements(len(segments), "segments")] if len(segments) > 1 else []
    extracted = {"hypothesis_statements": [statements(len(tags)) for tags in segments]}
    tagged = [
        {"statement_inference": [{"explanation": "e", "tag": tag} for tag in tags]}
        for tags in segments
    ]
    return [*pronouns, extracted, *tagged]


GENERATION_INPUTS = {
    "question": QUESTION,
    "ground_truth_answer": EXPECTED,
    "context": CHUNKS,
    "answer": ANSWER,
}
GENERATION_REPLIES = [
    *inference(["ENT", "NEUT", "NEUT"], ["NEUT"]),
    *inference(["ENT", "CONT"]),
    *inference(["ENT", "ENT", "ENT"], ["NEUT"]),
]
GENERATION = {
    "ground_truth_to_answer": 1 / 4,
    "answer_to_ground_truth": 1 / 2,
    "context_to_answer": 3 / 4,
}
# Useful chunks at the first and third places: the mean of 1/1 and 2/3.
AVERAGE_PRECISION = (1 + 2 / 3) / 2

CASES = {
    "deepeval.answer_relevancy": Judged(
        {"input": QUESTION, "actual_output": ANSWER},
        [statements(4), verdicts("yes", "borderline", "no", "yes"), REASON],
        {"score": 3 / 4},
    ),
    "deepeval.faithfulness": Judged(
        {"input": QUESTION, "actual_output": ANSWER, "retrieval_context": CHUNKS},
        [statements(2, "truths"), statements(3, "claims"), verdicts("yes", "borderline", "no")],
        {"score": 1 / 3},
        {"penalize_ambiguous_claims": True, "include_reason": False},
    ),
    "deepeval.contextual_precision": Judged(
        {"input": QUESTION, "expected_output": EXPECTED, "retrieval_context": CHUNKS},
        [verdicts("yes", "no", "yes"), REASON],
        {"score": AVERAGE_PRECISION},
    ),
    "deepeval.contextual_recall": Judged(
        {"input": QUESTION, "expected_output": EXPECTED, "retrieval_context": CHUNKS},
        [verdicts("yes", "no", "no", "yes", "no"), REASON],
        {"score": 2 / 5},
    ),
    "deepeval.contextual_relevancy": Judged(
        {"input": QUESTION, "retrieval_context": CHUNKS},
        [verdicts("yes", "yes"), verdicts("no"), verdicts("yes", "no"), REASON],
        {"score": 3 / 5},
    ),
    "deepeval.g_eval": Judged(
        {"input": QUESTION, "actual_output": ANSWER},
        [statements(2, "steps"), {"reason": "Fair.", "score": 4}],
        {"score": (4 - 1) / (5 - 1)},
        {
            "eval_name": "Clarity",
            "evaluation_params": ["input", "actual_output"],
            "criteria": "Is it clear?",
            "rubric": [
                {"start": 1, "end": 2, "expected_outcome": "Muddled"},
                {"start": 3, "end": 5, "expected_outcome": "Clear"},
            ],
        },
    ),
    "ragas.answer_relevancy": Judged(
        {"user_input": QUESTION, "response": ANSWER},
        [{"question": each, "noncommittal": 0} for each in ("same?", "near?", "far?")],
        {"score": (1 + 3 / 5 + 0) / 3},
    ),
    "ragas.faithfulness": Judged(
        {"user_input": QUESTION, "response": ANSWER, "retrieved_contexts": CHUNKS},
        [statements(3), supported(1, 0, 1)],
        {"score": 2 / 3},
    ),
    "ragas.context_precision": Judged(
        {"user_input": QUESTION, "reference": EXPECTED, "retrieved_contexts": CHUNKS},
        [{"reason": "r", "verdict": bit} for bit in (1, 0, 1)],
        {"score": AVERAGE_PRECISION},
    ),
    "ragas.context_recall": Judged(
        {"user_input": QUESTION, "reference": EXPECTED, "retrieved_contexts": CHUNKS},
        [
            {
                "classifications": [
                    {"statement": "s", "reason": "r", "attributed": bit} for bit in (1, 0, 0, 0)
                ]
            }
        ],
        {"score": 1 / 4},
    ),
    # Only the first chunk is relevant. Of the four statements the last three are wrong, and
    # that chunk supports one of those.
    "ragas.noise_sensitivity": Judged(
        {
            "user_input": QUESTION,
            "response": ANSWER,
            "reference": EXPECTED,
            "retrieved_contexts": CHUNKS[:2],
        },
        [
            *(statements(1), statements(4)),
            *(supported(1), supported(1, 1, 0, 0)),
            *(supported(0), supported(0, 0, 1, 1)),
            supported(1, 0, 0, 0),
        ],
        {"score": 1 / 4},
    ),
    "aidial_rag_eval.nli": Judged(
        {"premise": EXPECTED, "hypothesis": ANSWER},
        inference(["ENT", "ENT"], ["CONT", "NEUT", "ENT"]),
        {"inference": 3 / 5},
    ),
    "aidial_rag_eval.generation": Judged(GENERATION_INPUTS, GENERATION_REPLIES, GENERATION),
    "aidial_rag_eval.rag_eval": Judged(
        GENERATION_INPUTS | {"ground_truth_facts": ["gift cards", "we ship abroad"]},
        GENERATION_REPLIES,
        {"recall": 1 / 2, "precision": 1 / 3, "f1": 2 / 5, "mrr": (1 / 2 + 0) / 2, **GENERATION},
    ),
}
