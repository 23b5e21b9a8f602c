import edfio
import mne
import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.corpus.quality import losses
from eegloom.recordings.events import find_events
from eegloom.recordings.manifest import Row, write_manifest
from eegloom.recordings.read import read_recording
from tests.support import built, cut, noise, raw_of, write_edf


def annotated(path, seed=0):
    marks = [
        edfio.EdfAnnotation(at, 4, code)
        for at, code in [(1, "T1"), (6, "T0"), (11.5, "T2"), (18, "T1")]
    ]
    return write_edf(path, noise(seconds=20, seed=seed), annotations=marks)


def test_events_keep_their_durations_and_a_repeated_one_counts_once(tmp_path):
    marks = [(3, 1, "W"), (3, 5, "W"), (3, 9, "N1"), (1, None, "W"), (10, 1, "BAD_move")]
    annotations = [edfio.EdfAnnotation(*mark) for mark in marks]
    path = write_edf(tmp_path / "a.edf", noise(), annotations=annotations)
    sources = read_recording(path).event_sources
    assert find_events(sources, {}) == [(1, 0, "W"), (3, 9, "N1"), (3, 5, "W")]
    assert find_events(sources, {"N1": "asleep"}) == [(3, 9, "asleep")]


def test_trials_are_cut_at_an_offset_and_named_and_one_past_the_end_is_reported(tmp_path, caplog):
    path = annotated(tmp_path / "a.edf")
    trials = cut(path, at_events=True, events={"T1": "left", "T2": "right"}, event_offset_s=0.5)
    assert (trials.start_s.tolist(), trials.classes.tolist()) == ([1.5, 12], ["left", "right"])
    np.testing.assert_array_equal(trials.microvolts[1], cut(path).microvolts[3])
    assert "1 of 3 trials cross a gap or an end" in caplog.text
    with pytest.raises(EegloomError, match=r"none of the events T9.*but T0, T1, T2"):
        cut(path, at_events=True, events={"T9": "x"})


def test_a_misspelt_event_is_named_beside_those_that_the_files_have(tmp_path):
    paths = [annotated(tmp_path / f"{n}.edf", n) for n in range(10)]
    write_manifest(tmp_path, [Row(path=path.name, subject=path.stem) for path in paths])
    right, wrong = (
        losses(built(tmp_path, tmp_path / f"corpus{n}", {"events": {"T1": "left", code: "right"}}))
        for n, code in enumerate(("T2", "t2"))
    )
    assert wrong["warnings"].keys() - right["warnings"].keys() == {
        "it has none of the events t2 (preprocess.events), but T0, T1, T2"
    }


@pytest.mark.parametrize("name", ["a.bdf", "a_raw.fif"])
def test_a_trigger_channel_gives_trials(tmp_path, name):
    status = np.zeros(2400)
    status[200:220], status[1000:1003] = 5, 9
    if name == "a.bdf":
        signals = [edfio.BdfSignal(noise()[0], 200, label="Cz", physical_dimension="uV")]
        signals.append(
            edfio.BdfSignal(
                status + 2**20, 200, label="Status", physical_range=(-(2**23), 2**23 - 1)
            )
        )
        edfio.Bdf(signals).write(tmp_path / name)
    else:
        raw_of(np.stack([noise()[0], status * 1e6]), ["Cz", "STI 014"], kinds=["eeg", "stim"]).save(
            tmp_path / name
        )
    trials = cut(tmp_path / name, at_events=True)
    assert (trials.start_s.tolist(), trials.classes.tolist()) == ([1, 5], ["5", "9"])


def test_an_event_file_beside_a_cropped_fif_is_found(tmp_path):
    raw_of(noise()).crop(2).save(tmp_path / "a_raw.fif")
    mne.write_events(tmp_path / "a-eve.fif", np.array([[600, 0, 3]]))
    assert cut(tmp_path / "a_raw.fif", at_events=True).start_s.tolist() == [1]


def test_each_recording_can_have_its_own_classes_and_event_file(tmp_path):
    columns = ["T1=left; T2=right", "T1=fists T2=feet", "cues.tsv; go=left"]
    (tmp_path / "cues.tsv").write_text("onset\tduration\ttrial_type\n2.5\tn/a\tgo\n7\t1\tstop\n")
    rows = [
        Row(path=annotated(tmp_path / f"{n}.edf", n).name, subject="1", events=own)
        for n, own in enumerate(columns)
    ]
    write_manifest(tmp_path, rows)
    corpora = built(tmp_path, tmp_path / "corpus", by="recording").corpora
    classes = [corpus.trials().labels("event").tolist() for corpus in corpora.values()]
    assert classes == [["left", "right"], ["fists", "feet"], ["left"]]
    assert [len(corpus) for corpus in corpora.values()] == [5, 5, 5], "the tokenizer sees it all"


def test_an_event_with_no_onset_is_passed_over_and_an_endless_one_refused(tmp_path):
    path, events = write_edf(tmp_path / "a.edf", noise()), tmp_path / "cues.csv"
    events.write_text("onset,duration,value\nNaN,1,a\n2,nan,b\n")
    assert cut(path, at_events=events).classes.tolist() == ["b"]
    events.write_text("onset,value\ninf,a\n")
    with pytest.raises(EegloomError, match=r"cues\.csv cannot be read"):
        cut(path, at_events=events)
