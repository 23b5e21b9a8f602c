import numpy as np
import pytest

from eegloom.core.findings import Findings
from eegloom.core.provenance import Provenance
from eegloom.evaluation.combine_folds import combine_folds
from eegloom.evaluation.report.summary import format_folds_summary
from eegloom.evaluation.results import CrossValidation
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.pooling import ANSWERS_FILE, PooledWindows, pack_answers
from eegloom.evaluation.statistics.scores import Outcomes, estimate_details
from eegloom.targets.classes.classification import Classification
from eegloom.targets.identity.recognition import Recognition
from tests.support import summarise


def save_fold(folder, answers, named=None, **facts):
    named = named or {}
    metrics = summarise(answers, **facts, **{key: len(people) for key, people in named.items()})
    details = {"validation.json": estimate_details(answers, 0, ()).to_json() | named}
    findings = Findings(
        Provenance(), metrics, details, arrays={ANSWERS_FILE: pack_answers(answers)}
    )
    findings.save(folder / "plots/validate")
    findings.save_metrics(folder / "metrics/validate.json")
    return folder


def recognise(folder, people, seed=0, **named):
    """A fold in which the model is clearly ahead of one baseline, and hardly of the other."""
    true = np.repeat(people, 20)
    rows = [(person, f"{person}.edf", start_s, True) for start_s, person in enumerate(true)]
    windows = PooledWindows(np.rec.fromrecords(rows, names="subject,recording,start_s,clean"))
    random = np.random.default_rng(seed)
    systems = {
        name: Recognition(windows, np.array(people), true, cosines, np.ones(len(true)), 0.5)
        for name, lead in {"model": 2.5, "baseline": 0.5, "tangent_space": 2.4}.items()
        for cosines in [random.normal(lead * (true[:, None] == people))]
    }
    answers = Outcomes(systems, {}, "equal_error_rate", label_is_personal=True)
    return save_fold(folder, answers, named, label="subject", target="identity")


def combine(folds, held_out):
    return CrossValidation.model_validate(
        combine_folds(folds, held_out, EvaluationSettings(groups=(), resamples=100))[0].to_json()
    )


def test_only_folds_of_other_people_narrow_the_margin(tmp_path):
    others = [recognise(tmp_path / str(n), [f"{x}{n}" for x in "abcde"]) for n in range(4)]
    same = [recognise(tmp_path / f"same{n}", list("abcde")) for n in range(4)]
    of_others, of_same = combine(others, "subject"), combine(same, "session")
    assert of_others.margins["model"] < 0.7 * of_same.margins["model"]
    assert of_others.pooled.score() == pytest.approx(of_others.mean.score())
    assert of_others.pooled.within_chance == {"baseline": False, "tangent_space": True}
    assert "may be chance" in format_folds_summary(of_others)
    assert [row["windows"] for row in of_same.people] == [80] * 5


def test_a_person_who_is_recognised_in_several_folds_counts_once(tmp_path):
    folds = [recognise(tmp_path / str(number), list("ab"), number) for number in range(4)]
    mean = combine(folds, "session").mean
    assert (mean.at_chance, mean.chance_test.units, mean.people) == (None, 2, 2)


def test_a_person_who_is_left_out_or_pretrained_on_in_several_folds_counts_once(tmp_path):
    """Nobody scores d. The first fold leaves out c too, whom the others score."""
    folds = [
        recognise(
            tmp_path / str(number),
            list(scored),
            people_left_out=list(left_out),
            people_seen_in_pretraining=list(seen),
        )
        for number, (scored, left_out, seen) in enumerate(
            [("ab", "cd", "a"), ("abc", "d", "ab"), ("abc", "d", "a")]
        )
    ]
    result = combine(folds, "session")
    pooled = result.pooled
    assert (pooled.people, pooled.people_left_out, pooled.people_seen_in_pretraining) == (3, 1, 2)
    assert "pretrained on 2 of the test people" in format_folds_summary(result)


def leave_out(folder, person):
    """A fold of one person, whom the model diagnoses and the baselines leave unanswered."""
    rows = [(str(person), f"{person}.edf", start_s, True) for start_s in range(50)]
    windows = PooledWindows(np.rec.fromrecords(rows, names="subject,recording,start_s,clean"))
    true = np.full(50, person % 2)
    right, tied = (
        Classification(windows, np.array(["a", "b"]), true, probabilities)
        for probabilities in (np.eye(2)[true], np.full((50, 2), 0.5))
    )
    systems = {"model": right, "baseline": tied, "tangent_space": tied}
    answers = Outcomes(systems, {}, "balanced_accuracy", label_is_personal=True)
    return save_fold(folder, answers, label="group")


def test_after_leave_one_out_only_all_folds_together_have_a_verdict(tmp_path):
    folds = [leave_out(tmp_path / str(person), person) for person in range(12)]
    result = combine_folds(folds, "subject", EvaluationSettings(groups=(), resamples=20))[
        0
    ].to_json()
    assert {(fold["chance_level"], fold["at_chance"]) for fold in result["folds"]} == {(0.5, None)}
    for whole in (result["mean"], result["pooled"]):
        assert (whole["chance_level"], whole["at_chance"]) == (0.5, False)
    assert result["margins"]["model"] == pytest.approx((1 - 0.025 ** (1 / 12)) / 2)
    assert {row["baseline"] for row in result["people"]} == {0.5}
