import shutil

import edfio
import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.corpus.windows import cut_windows
from eegloom.recordings.manifest import Row, write_manifest
from eegloom.recordings.read import read_recording
from tests.support import corpora_of, noise, write_edf


@pytest.fixture
def data(tmp_path):
    patient = edfio.Patient(name="Secret_Name")
    for n in range(16):
        write_edf(tmp_path / f"data/{n}.edf", noise(seed=n), patient=patient)
    write_manifest(
        tmp_path / "data", [Row(path=f"{n}.edf", subject=str(n // 2)) for n in range(16)]
    )
    return tmp_path / "data"


def test_no_person_is_in_two_splits(corpora):
    people = [set(corpus.labels("subject")) for corpus in corpora.values()]
    assert sum(map(len, people)) == len(set.union(*people)) == 10


def test_the_store_returns_the_windows_that_were_cut(cohort, corpora):
    corpus = corpora["test"]
    entry = corpus.entries[1]
    expected = cut_windows(read_recording(cohort / entry.row.path), corpus.settings).signals
    stored = corpus.read(np.flatnonzero(corpus.table["entry"] == 1), entry.channels[::-1])
    np.testing.assert_array_equal(stored, expected[:, ::-1])


def test_a_sliding_window_stays_within_its_recording(corpora):
    corpus = corpora["train"]
    channels = corpus.entries[0].channels
    whole = np.hstack(list(corpus.read(np.arange(3), channels)))[0]
    slid = corpus.read(np.arange(3), channels, 0.25)[:, 0]
    starts = [np.flatnonzero(whole == window[0])[0] for window in slid]
    assert starts == [200, 1000, 1600]


def test_every_bad_file_is_named_at_once_or_skipped_on_request(data, tmp_path, caplog):
    (data / "1.edf").write_bytes(b"")
    write_edf(data / "2.edf", noise(seconds=2))
    with pytest.raises(
        EegloomError, match=r"(?s)1\.edf: it is empty.*2\.edf: it lasts 2 s.*skip_unr"
    ):
        corpora_of(data, tmp_path / "refused")
    write_edf(data / "2.edf", noise(seed=2))
    corpora = corpora_of(data, tmp_path / "skipped", skip_unreadable=True)
    assert sum(len(corpus.entries) for corpus in corpora.values()) == 15
    assert "1.edf: it is empty" in caplog.text


def test_the_same_samples_under_two_people_are_refused(data, tmp_path):
    shutil.copyfile(data / "3.edf", data / "4.edf")
    with pytest.raises(EegloomError, match=r"3\.edf and 4\.edf"):
        corpora_of(data, tmp_path / "corpus")


def test_a_patients_name_does_not_reach_the_corpus(data, tmp_path):
    corpora_of(data, tmp_path / "corpus")
    assert b"Secret" in (data / "0.edf").read_bytes()
    assert not any(b"Secret" in path.read_bytes() for path in (tmp_path / "corpus").rglob("*.*"))
