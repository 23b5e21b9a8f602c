import pytest

from eegloom.core.storage import write_json
from eegloom.evaluation.folds import RESULT_FILE, combine_folds
from eegloom.evaluation.summary import format_folds_summary

METRIC = "equal_error_rate"
RATES = {"model": 0.10, "baseline": 0.3, "tangent_space": 0.14}


def write_fold(folder, margin):
    """A fold of people whose lead over each baseline has this margin."""

    def estimate(value):
        return {"value": value, "low": value - margin, "high": value + margin}

    facts = {"label": "subject", "target": "identity", "headline": METRIC, "chance_level": 0.5}
    facts |= {"simulated": True, "people": 5, "windows": 50, "people_seen_in_pretraining": 0}
    write_json(folder / "metrics/validate.json", facts | {n: {METRIC: r} for n, r in RATES.items()})
    details = {
        "systems": {name: {METRIC: estimate(rate)} for name, rate in RATES.items()},
        "model_minus": {name: estimate(0.1 - RATES[name]) for name in list(RATES)[1:]},
        "groups": {},
    }
    write_json(folder / "plots/validate/validation.json", details)
    return folder


@pytest.mark.parametrize(
    ("held_out", "margin", "is_clear"),
    [("subject", 0.1, False), ("subject", 0.06, True), ("session", 0.06, False)],
)
def test_only_folds_of_other_people_narrow_the_margin_of_a_lead(
    tmp_path, held_out, margin, is_clear
):
    folds = [write_fold(tmp_path / str(number), margin) for number in range(4)]
    summary = format_folds_summary(combine_folds(folds, held_out, 20).documents[RESULT_FILE])
    assert ("beats every baseline" in summary) == is_clear
    assert ("may be chance" in summary) != is_clear
