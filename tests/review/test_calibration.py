"""Drawing, labelling, calibrating and correcting, through the service functions."""

import pytest

from evalsite.errors import Conflict, InvalidInput
from runs.review.calibration import calibrate
from runs.review.corrected import corrected_scores
from runs.review.labels import give_label, progress
from runs.review.queues import create_queue, delete_queue, update_queue
from runs.services import delete_run
from tests.fixtures.runs import echo_cases
from tests.results.stored import ERROR, METRIC_ERROR, stored_run
from tests.review.conftest import CASES, is_good, label_truly


def draw(run, **options):
    return create_queue(run, actor="tests", **options)


def names(queue):
    return [item.case_name for item in queue.items.all()]


def test_a_draw_is_random_seeded_and_can_be_made_larger(project):
    runs = [stored_run(project, [1] * 200) for _ in range(3)]
    first, other = names(queue := draw(runs[0], size=20)), names(draw(runs[1], size=20, seed=1))
    assert max(int(name[1:]) for name in first) > 100
    assert len(set(first) & set(other)) < 10
    larger = names(update_queue(queue, size=50, actor="tests"))
    assert larger[:20] == first
    assert larger == names(draw(runs[2], size=50))
    assert 15 < queue.items.filter(held_out=True).count() < 35


def test_only_answers_with_a_score_are_drawn_one_for_each_case(project):
    run = stored_run(
        project, [[1, ERROR], [ERROR, 0], [ERROR, ERROR], [METRIC_ERROR, None], [1, 1]]
    )
    queue = draw(run)
    assert (queue.size, sorted(names(queue))) == (3, ["c0", "c1", "c4"])
    assert {0, 3} < set(queue.items.values_list("trial_number", flat=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size: Draw from 1 to 5,000"),
        ({"pass_mark": float("nan")}, "pass_mark: A pass mark"),
        ({"seed": -1}, "seed: A seed"),
        ({"output": "corect"}, "Did you mean 'correct'"),
    ],
)
def test_a_bad_draw_is_refused(project, options, message):
    with pytest.raises(InvalidInput, match=message):
        draw(stored_run(project, [1, 0]), **options)


def test_a_draw_needs_scores_and_is_made_once(project):
    with pytest.raises(Conflict, match="No answer"):
        draw(stored_run(project, [ERROR, ERROR]))
    queue = draw(run := stored_run(project, [1, 0]))
    with pytest.raises(Conflict, match=queue.short_id):
        draw(run)


def test_a_new_rubric_is_shown_beside_the_old_on_held_out_labels(judged_run, rescore):
    queue = draw(judged_run)
    label_truly(queue)
    strict = rescore(judged_run)
    old, new = calibrate(queue)["versions"]
    assert (old["rubric"], new["rubric"]) == ("Be lenient.", "Be strict.")
    assert [cell["count"] for cell in old["all"]["matrix"].values()] == [40, 0, 10, 10]
    assert old["all"]["kappa"]["value"] == pytest.approx(4 / 7)
    assert (old["all"]["missed_failures"]["value"], new["held_out"]["kappa"]["value"]) == (0.5, 1)
    held_out = {item.case_name for item in queue.items.filter(held_out=True)}
    assert old["held_out"]["answers"] == len(held_out) == CASES - old["tuning"]["answers"]
    gain = 1 - old["held_out"]["agreement"]["value"]
    assert new["against_previous"]["difference"] == pytest.approx(gain)

    missed = {f"c{n}" for n in range(0, CASES, 6)}
    assert {each["case"] for each in old["disagreements"]} == missed - held_out
    assert old["hidden_disagreements"] == len(missed & held_out) > 0
    revealed = calibrate(queue, reveal=True)["versions"][0]["disagreements"]
    assert {each["case"] for each in revealed} == missed
    assert revealed[0]["judge_reason"] == f"The judge's view of {revealed[0]['case'][1:]}."

    (before,), (after,) = corrected_scores(judged_run), corrected_scores(strict)
    assert before.raw.value == pytest.approx(5 / 6)
    assert before.corrected.value == pytest.approx(2 / 3)
    assert (before.labels, before.held_out_only) == (CASES, False)
    assert (after.labels, after.held_out_only) == (len(held_out), True)


def test_labels_belong_to_the_answer(judged_run, rescore, play, model_server):
    queue = draw(judged_run)
    label_truly(queue)
    renamed = [{**case, "name": f"n{n}"} for n, case in enumerate(echo_cases(CASES))]
    corrected = rescore(judged_run, cases=[case | {"a": "new"} for case in renamed])
    assert calibrate(queue)["versions"][1]["all"]["answers"] == CASES
    assert progress(draw(corrected))["labelled"] == 0
    rescored = rescore(judged_run, cases=renamed)

    delete_queue(queue, actor="tests")
    delete_run(judged_run, actor="tests")
    assert progress(draw(rescored))["labelled"] == CASES

    model_server.respond = lambda request: request.prompt + " and more" * (request.prompt == "q7")
    assert progress(draw(play(rescored.suite)))["labelled"] == CASES - 1


def test_several_reviewers_vote_and_people_outrank_a_model(project):
    queue = draw(stored_run(project, [1] * 4))
    votes = {
        "ann": ["pass", "pass", "unsure", None],
        "bob": ["pass", "fail", "unsure", None],
        "bot": ["fail", "fail", "fail", "pass"],
    }
    for reviewer, verdicts in votes.items():
        source = "model" if reviewer == "bot" else "human"
        for item, verdict in zip(queue.items.all(), verdicts, strict=True):
            if verdict:
                give_label(item, "unsure", actor=reviewer, source=source)
                give_label(item, verdict, actor=reviewer, source=source)
    report = calibrate(queue)
    assert [cell["count"] for cell in report["versions"][0]["all"]["matrix"].values()] == [
        2,
        0,
        1,
        0,
    ]
    assert (report["undecided"], report["model_labels"]) == (1, 4)
    shared = {tuple(p["reviewers"]): p["agreement"]["value"] for p in report["between_reviewers"]}
    assert shared == {("ann", "bob"): 0.5, ("ann", "bot"): 0, ("bob", "bot"): 0.5}


def test_labels_on_chosen_answers_correct_no_score(project):
    run = stored_run(project, [1] * 120)
    queue = draw(run, size=120)
    items = list(queue.items.all())
    label_truly(queue, [item for item in items if not is_good(item.case_name)])
    assert corrected_scores(run)[0].corrected is None
    label_truly(queue, items[:10] + items[11:40])
    (score,) = corrected_scores(run)
    assert 39 <= score.labels < 50
    assert score.corrected.interval[0] < 2 / 3 < score.corrected.interval[1]


def test_a_lower_is_better_output_passes_when_low_and_is_shown_as_it_is(project):
    values = [0.1 if is_good(f"c{n}") else 0.9 for n in range(30)]
    outputs = {"correct": {"lower_is_better": True, "binary": False}}
    queue = draw(stored_run(project, values, outputs=outputs))
    label_truly(queue)
    (version,) = calibrate(queue)["versions"]
    assert version["all"]["kappa"]["value"] == 1
    assert version["score"].corrected.value == pytest.approx(1 / 3)


def test_errors_that_count_as_zero_stay_in_the_corrected_score(project):
    run = stored_run(project, [1] * 30 + [ERROR] * 10, score={"on_error": "zero"})
    label_truly(draw(run))
    assert corrected_scores(run)[0].corrected.value == pytest.approx(20 / 40)
