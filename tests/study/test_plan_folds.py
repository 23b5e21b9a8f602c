from collections import Counter

import pytest

from eegloom import EegloomError
from eegloom.corpus.settings import SplitSettings
from eegloom.corpus.splitting.label import Label
from eegloom.recordings.listing.manifest import SPLITS, Row
from eegloom.study.plan_folds import plan_folds


def rows_of(people, sessions=1, runs=1, patients=3):
    return [
        Row(
            path=f"{person}-{session}-{run}.edf",
            subject=str(person),
            session=str(session),
            split="test",
            events="1=left; 2=right",
            labels={"group": "patient" if person < patients else "control", "state": "ab"[run % 2]},
        )
        for person in range(people)
        for session in range(sessions)
        for run in range(runs)
    ]


def plan(rows, count, by="subject", label="event", **options):
    return plan_folds(rows, SplitSettings(by=by), Label(label), count, **options)


def values(fold, split, column):
    return {row.label(column) for row in fold.rows if row.split == split}


@pytest.mark.parametrize(
    ("by", "count", "per_person", "folds"),
    [
        ("subject", 3, False, 3),
        ("subject", 5, False, 5),
        ("subject", None, False, 8),
        ("session", None, False, 2),
        ("recording", 3, False, 3),
        ("session", 3, True, 16),
    ],
)
def test_each_recording_is_tested_once_and_nothing_held_out_is_trained_on(
    by, count, per_person, folds
):
    rows = rows_of(8, sessions=2, runs=2)
    plans = plan(rows, count, by, per_person=per_person)
    tested = Counter(row.path for fold in plans for row in fold.rows if row.split == "test")
    assert (len(plans), tested) == (folds, Counter(row.path for row in rows))
    for fold in plans:
        assert values(fold, "test", by).isdisjoint(
            r.label(by) for r in fold.rows if r.split != "test"
        )
        assert len({row.subject for row in fold.rows}) == (1 if per_person else 8)


def test_with_one_person_a_fold_validation_always_has_both_diagnoses():
    for fold in plan(rows_of(12), None, label="group"):
        assert values(fold, "validation", "group") == values(fold, "train", "group")
        assert len(values(fold, "validation", "group")) == 2


def test_of_two_sessions_the_other_one_is_parted_into_training_and_validation():
    fold = plan(rows_of(6, sessions=2), None, "session")[0]
    assert fold.by == "recording"
    assert [values(fold, split, "session") for split in ("train", "validation")] == [{"1"}, {"1"}]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (rows_of(8), {"count": 9}, "9 folds need more people than 8"),
        (rows_of(8), {"count": None, "label": "subject"}, "Each fold needs 2"),
        (rows_of(8), {"count": None, "by": "session"}, "2 folds need as many values of session"),
        (rows_of(8), {"count": 2, "by": "sesion"}, "Did you mean 'session'"),
        (rows_of(8), {"count": 2, "per_person": True}, "Set split.by"),
        (rows_of(8, 3), {"count": 2, "label": "group", "per_person": True}, "Leave out --per"),
        (rows_of(8), {"count": 2, "label": "group"}, "validation split has only .*more folds"),
        (
            rows_of(2, 2),
            {"count": 2, "by": "session", "per_person": True},
            "Subject 0: .*has 1 rec",
        ),
    ],
)
def test_folds_that_cannot_be_made_are_refused(rows, arguments, message):
    with pytest.raises(EegloomError, match=message):
        plan(rows, **arguments)


def test_two_spellings_of_a_subject_are_tested_together():
    rows = [*rows_of(8), Row(path="again.edf", subject="S03")]
    tested = [values(fold, "test", "subject") for fold in plan(rows, None)]
    assert ({"3", "S03"} in tested, len(tested)) == (True, 8)


@pytest.mark.parametrize("count", [2, 3, 4, 8])
@pytest.mark.parametrize("by", ["subject", "recording", "session"])
def test_with_a_diagnosis_every_split_of_every_fold_has_whole_people_of_both(count, by):
    rows = rows_of(16, sessions=2, patients=8)
    rows = [row.model_copy(update={"subject": str(int(row.subject) * 3 % 16)}) for row in rows]
    for fold in plan(rows, count, by, "group"):
        assert [len(values(fold, split, "group")) for split in SPLITS] == [2, 2, 2]
        assert sum(len(values(fold, split, "subject")) for split in SPLITS) == 16
        assert fold.held_out == "subject"


def test_the_remedy_for_a_rare_class_works():
    assert len(plan(rows_of(8), 3, label="group")) == 3


def test_folds_of_recordings_each_test_both_states():
    for fold in plan(rows_of(3, runs=4), 2, "recording", "state"):
        assert [values(fold, split, "state") for split in SPLITS] == [{"a", "b"}] * 3


def test_namesakes_of_two_datasets_share_their_split_in_every_fold():
    first = rows_of(12, patients=6)
    changes = [
        {"path": f"2/{r.path}", "dataset": "day2", "subject": f"0{r.subject}"} for r in first
    ]
    again = [row.model_copy(update=change) for row, change in zip(first, changes, strict=True)]
    for fold in plan([*first, *again], 3, label="group"):
        splits = [row.split for row in fold.rows]
        assert splits[:12] == splits[12:]


def test_with_two_sites_the_other_ones_people_stay_whole():
    rows = [
        row.model_copy(update={"labels": row.labels | {"site": str(int(row.subject) % 2)}})
        for row in rows_of(12, sessions=2, patients=6)
    ]
    for fold in plan(rows, 2, "site", "group"):
        assert len(values(fold, "test", "site")) == 1
        assert sum(len(values(fold, split, "subject")) for split in SPLITS) == 12


def test_of_two_sessions_at_two_sites_no_site_is_left_to_validation_alone():
    rows = [
        row.model_copy(update={"dataset": "ab"[int(row.subject) % 2]})
        for row in rows_of(8, sessions=2, runs=2)
    ]
    for fold in plan(rows, 2, "session"):
        assert {row.dataset for row in fold.rows if row.split == "train"} == {"a", "b"}


def test_each_of_three_datasets_is_held_out_in_turn():
    rows = [row.model_copy(update={"dataset": "abc"[int(row.subject) % 3]}) for row in rows_of(9)]
    tested = [{r.dataset for r in f.rows if r.split == "test"} for f in plan(rows, None, "dataset")]
    assert sorted(map(sorted, tested)) == [["a"], ["b"], ["c"]]
