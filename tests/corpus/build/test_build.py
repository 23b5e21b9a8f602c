import edfio
import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.corpus.build import cache
from eegloom.corpus.build import review as quality
from eegloom.recordings.listing.manifest import Row, read_manifest, write_manifest
from eegloom.recordings.read import read_recording
from tests.support import built, corpora_of, cut, noise, raw_of, sine, write_edf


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
    expected = cut(cohort / entry.row.path).microvolts
    stored = corpus.read(np.flatnonzero(corpus.table["entry"] == 1), entry.channels[::-1])
    np.testing.assert_allclose(stored * 100, expected[:, ::-1], atol=1e-4)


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


def test_the_same_samples_are_refused_even_rescaled_in_another_format(data, tmp_path):
    raw_of(-3 * noise(seed=3)[::-1]).save(data / "copy_raw.fif")
    write_manifest(data, [*read_manifest(data), Row(path="copy_raw.fif", subject="new")])
    with pytest.raises(EegloomError, match=r"splits:\n  - 3\.edf and copy_raw\.fif\nKeep"):
        corpora_of(data, tmp_path / "corpus")


def test_a_killed_run_keeps_what_it_finished_and_a_change_redoes_that_file_only(
    data, tmp_path, monkeypatch
):
    def until_the_tenth(path, *arguments):
        if int(path.stem) >= 9:
            raise KeyboardInterrupt
        return read_recording(path, *arguments)

    def processed(**settings):
        build = built(data, tmp_path / "corpus", settings)
        return [int(item.row.path[:-4]) for item in build.included if not item.filtered.was_cached]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(cache, "read_recording", until_the_tenth)
        processed()
    assert processed() == list(range(9, 16))
    write_edf(data / "4.edf", noise(seed=99))
    assert processed() == [4]
    assert processed(low_pass_hz=40) == list(range(16))
    assert len(list((tmp_path / "corpus/cache").glob("*/signal.npy"))) == 16


@pytest.mark.parametrize(
    ("hum_hz", "setting", "notched"),
    [(60, "auto", (60,)), (50, "auto", (50,)), (0, "auto", (50, 60)), (60, 50, (50,))],
)
def test_mains_is_detected_in_training_recordings_unless_it_is_set(
    data, tmp_path, hum_hz, setting, notched
):
    for n in range(16):
        write_edf(data / f"{n}.edf", noise(seed=n) + sine(hum_hz, 200, 12, uv=10))
    build = built(data, tmp_path / "corpus", {"mains_hz": setting})
    assert build.corpora["test"].settings.mains_hz == notched
    assert any("60 Hz mains" in w for w in quality.losses(build)["warnings"]) == (setting == 50)


def test_each_dataset_has_its_own_overrides_and_figures(data, tmp_path):
    rows = read_manifest(data)
    for n in range(8):
        write_edf(data / f"{n}.edf", noise(seed=n, rate_hz=250) / 1000, rate_hz=250)
        rows[n] = rows[n].model_copy(update={"dataset": "small"})
    write_manifest(data, rows)
    with pytest.raises(EegloomError, match="8 of the recordings"):
        built(data, tmp_path / "corpus")
    with pytest.raises(EegloomError, match="Did you mean 'small'"):
        built(data, tmp_path / "corpus", {"datasets": {"smal": {"unit": "mV"}}})
    sizes = quality.sizes(built(data, tmp_path / "corpus", {"datasets": {"small": {"unit": "mV"}}}))
    for name in ("small", "unnamed"):
        assert sum(split["hours"] for split in sizes["datasets"][name].values()) == pytest.approx(
            8 * 12 / 3600
        )


def test_losses_are_reported_for_each_class_and_a_wholly_noisy_file_warns(data, tmp_path):
    write_manifest(
        data,
        [
            r.model_copy(update={"labels": {"state": "ab"[n % 2]}})
            for n, r in enumerate(read_manifest(data))
        ],
    )
    write_edf(data / "0.edf", noise() * 40)
    losses = quality.losses(built(data, tmp_path / "corpus"))
    assert losses["classes"]["state"] == {
        "a": {"found": 24, "usable": 21, "clean": 21},
        "b": {"found": 24, "usable": 24, "clean": 24},
    }
    assert list(losses["warnings"].values()) == [["0.edf"]]


def test_float16_halves_the_corpus_and_keeps_its_values(data, tmp_path):
    full, half = (
        corpora_of(data, tmp_path / kind, {"store_as": kind})["test"]
        for kind in ("float32", "float16")
    )
    stored = [np.load(c.folder / "signals" / c.entries[0].file) for c in (half, full)]
    assert stored[0].nbytes * 2 == stored[1].nbytes
    np.testing.assert_allclose(*(next(c.batches(["Cz"])) for c in (half, full)), atol=1e-3)


def test_sampling_can_be_capped_for_each_person(corpora):
    capped = corpora["train"].at_most_per_person(5)
    assert np.unique(capped.labels("subject"), return_counts=True)[1].tolist() == [5] * 6


def test_a_patients_name_does_not_reach_the_corpus(data, tmp_path):
    corpora_of(data, tmp_path / "corpus")
    assert b"Secret" in (data / "0.edf").read_bytes()
    assert not any(b"Secret" in path.read_bytes() for path in (tmp_path / "corpus").rglob("*.*"))


def test_a_class_at_no_sliding_windows_centre_is_reported_as_lost(data, tmp_path, caplog):
    write_edf(data / "0.edf", noise(seed=99), annotations=[edfio.EdfAnnotation(0.1, 0.2, "spike")])
    sliding = {"event_windows": "sliding", "background": "rest", "window_s": 2, "stride_s": 1}
    quality.review_build(built(data, tmp_path / "corpus", sliding))
    assert "100% of spike" in caplog.text
