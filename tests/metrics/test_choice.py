import pytest

PLANETS = ["Mars", "Venus", "New Earth", "Earth"]


@pytest.mark.parametrize(
    "answer",
    [
        *(
            "B",
            "b",
            "(B)",
            "B.",
            "B) Venus",
            "**B**",
            "Answer: B",
            "ANSWER: (b)",
            "Venus",
            "venus.",
        ),
        *("The answer is B.", "The correct answer is **B. Venus**", r"So $\boxed{B}$", "Option B"),
        *(r"\boxed{\text{B}}", '{"answer": "B"}', "I think it's B", "I would choose B, not A."),
        "A planet with thick clouds is Venus.",
        "A is wrong. C is not likely either. B is correct.",
        "At first the answer is A. On reflection, the answer is B.",
        "A) Mars is red.\nB) Venus is hot.\nC) No.\n\nFinal answer: B",
        "B. Venus\n\nMars (A) is colder.",
        "The answer is: B) Venus. A common mistake is Mars.",
        "答案是B",
    ],
)
def test_an_option_as_models_write_it(service, answer):
    for right, score in (("B", 1), (1, 1), ("(B)", 1), ("Venus", 1), (0, 0)):
        found = service.evaluate("choice", actual=answer, ground_truth=right, choices=PLANETS)
        assert found == {"choice": score}, right


@pytest.mark.parametrize(
    "answer", ["", "I don't know.", "A or B", "The answer is A or B.", "Mars or Venus", "A\nB", "Z"]
)
def test_an_answer_that_picks_no_one_option_is_wrong_and_flagged(service, answer):
    for right in "AB":
        inputs = {"actual": answer, "ground_truth": right, "choices": PLANETS}
        body = {"metric_name": "choice", "input": inputs}
        found = service.request("POST", "/evaluate", json=body).json()["output"]["choice"]
        assert (found["value"], found["details"]["unreadable"]) == (0, True)


@pytest.mark.parametrize(
    ("answer", "inputs"),
    [
        ("It is New Earth.", {"ground_truth": 2, "choices": PLANETS}),
        ("So the answer is (C).", {"ground_truth": "(C)"}),
        ("Yes, it does.", {"ground_truth": "Yes"}),
        ("B", {"ground_truth": 1, "choices": "['4', '1', '2']"}),
    ],
)
def test_the_reference_as_datasets_have_it(service, answer, inputs):
    assert service.evaluate("choice", actual=answer, **inputs) == {"choice": 1}


def test_a_reference_that_is_no_option_is_an_error(service):
    found = service.evaluate("choice", actual="D", ground_truth=4, choices=PLANETS)
    assert "not one of the 4 options" in found["choice"]
