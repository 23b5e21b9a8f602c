import edfio
import pytest

from eegloom import EegloomError
from eegloom.preprocessing.trials.sliding import choose_stride
from tests.support import cut, noise, tiny_settings, write_edf

SLIDING = {"event_windows": "sliding", "background": "-", "window_s": 2, "stride_s": 1}


@pytest.mark.parametrize(
    ("events", "changes", "classes"),
    [
        ([], {}, "-----------"),
        ([(2.9, 0.2, "a")], {}, "--a--------"),
        ([(2, 7, "a"), (4, 2, "b")], {}, "-aabbaaa---"),
        ([(3, None, "a")], {}, "--aa-------"),
        ([(2, 7, "a"), (5, 7, "skip")], {"unscored": ["skip"]}, "-aaa"),
        ([(2, 2, "a"), (6, 2, "other")], {"events": {"a": "a"}}, "-aa--------"),
    ],
)
def test_a_window_has_the_class_at_its_centre(tmp_path, events, changes, classes):
    annotations = [edfio.EdfAnnotation(*event) for event in events] or None
    path = write_edf(tmp_path / "x.edf", noise(), annotations=annotations)
    assert "".join(cut(path, at_events=True, **SLIDING, **changes).classes) == classes


def test_a_trial_of_a_stated_length_holds_several_windows(tmp_path):
    path = write_edf(tmp_path / "x.edf", noise(), annotations=[edfio.EdfAnnotation(1, None, "a")])
    trials = cut(path, at_events=True, window_s=2, stride_s=1, trial_s=5, event_offset_s=0.5)
    assert trials.start_s.tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(("duration_s", "stride_s"), [(0.05, 0.1), (1, 0.2), (60, 2)])
def test_the_stride_follows_the_events(duration_s, stride_s):
    assert choose_stride([duration_s], 4) == stride_s


def test_a_target_of_events_implies_the_rest():
    settings = tiny_settings("embedder.target=events")
    assert (settings.embedder.label, settings.preprocess.background) == ("event", "background")
    assert settings.preprocess.event_windows == "sliding"


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["embedder.target=events", "embedder.label=age"], "label must be event"),
        (["embedder.commands.idle=rest"], "for classes of trials"),
        (["preprocess.trial_s=5"], "two windows or more"),
        (
            ["embedder.label=event", "preprocess.events={1: rest}", "embedder.commands.idle=rst"],
            "Did you mean 'rest'",
        ),
    ],
)
def test_settings_that_cannot_work_are_refused(assignments, message):
    with pytest.raises(EegloomError, match=message):
        tiny_settings(*assignments)
