import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from eegloom import EegloomError, Embeddings, Gallery, Model
from eegloom.model import vector_store


def vectors_at(*degrees, stride_s=4):
    """Return unlabelled windows whose vectors lie at these angles on the unit circle."""
    angles, count = np.deg2rad(degrees), len(degrees)
    vectors = np.stack([np.cos(angles), np.sin(angles)], 1)
    return Embeddings(
        vectors, stride_s * np.arange(count), np.ones(count, bool), np.full(count, ""), False
    )


@pytest.fixture
def gallery(model, tmp_path):
    """Return a gallery of two people and an unlabelled recording, saved and loaded again."""
    gallery = Gallery(model)
    gallery.add("a.edf", vectors_at(180), "replaced")
    gallery.add("a.edf", vectors_at(-10, 0, 10), "a")
    gallery.add("b.edf", vectors_at(80, 100), "b")
    gallery.add("unlabelled.edf", vectors_at(181, 182, 183, 150, 184, stride_s=1))
    gallery.save(tmp_path / "gallery.npz")
    return Gallery.load(tmp_path / "gallery.npz", model)


def test_most_windows_decide_and_a_stranger_is_unknown(gallery, model):
    assert (gallery.labels, len(gallery)) == (["a", "b"], 3)
    known = gallery.identify(vectors_at(90, 90, 0))
    assert (known.name, known.score, known.threshold) == ("b", pytest.approx(1), model.threshold)
    stranger = gallery.identify(vectors_at(215))
    assert (stranger.name, stranger.nearest) == (None, "b")
    assert gallery.identify(vectors_at(215), threshold=-1).name == "b"


def test_trials_are_enrolled_under_their_own_classes(model):
    gallery = Gallery(model)
    gallery.add("run.edf", replace(vectors_at(0, 90), labels=np.array(["left", "right"])))
    assert gallery.identify(vectors_at(90)).name == "right"


def test_matches_overlap_neither_each_other_nor_the_query(gallery):
    matches = [(m.recording, m.start_s) for m in gallery.search(vectors_at(180), top=3)]
    assert matches == [("unlabelled.edf", 0), ("unlabelled.edf", 4), ("b.edf", 4)]
    assert [m.start_s for m in gallery.search(vectors_at(-10), top=2, within="a.edf")] == [4, 8]


@pytest.mark.usefixtures("gallery")
def test_another_models_gallery_and_a_newer_or_damaged_one_are_refused(model, trained, tmp_path):
    path = tmp_path / "gallery.npz"
    with pytest.raises(EegloomError, match="made with another model"):
        Gallery.load(path, Model.bundle(model.tokenizer, trained("time_filters=4")[0]))
    with np.load(path) as saved:
        np.savez(tmp_path / "newer.npz", **dict(saved) | {"version": 2})
    with pytest.raises(EegloomError, match="format version 2"):
        Gallery.load(tmp_path / "newer.npz", model)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(EegloomError, match="is damaged"):
        Gallery.load(path, model)


def test_another_models_vectors_are_refused(gallery, model, cohort):
    assert model.embed(cohort / "sim000_session1_rest.edf").model == model.fingerprint
    for use in (gallery.identify, gallery.search, partial(gallery.add, "c.edf")):
        with pytest.raises(EegloomError, match="another model"):
            use(replace(vectors_at(0), model="another"))


def test_a_strangers_chance_grows_with_the_gallery(gallery, model, monkeypatch):
    monkeypatch.setattr(model.embedder, "decision", replace(model.decision, error_rate=0.1))
    assert gallery.stranger_rate == pytest.approx(0.19)


def test_a_moved_recording_is_enrolled_once_and_a_replaced_one_inherits_nothing(gallery):
    gallery.add("moved/a.edf", vectors_at(-10, 0, 10))
    gallery.add("b.edf", vectors_at(200, 210))
    labels = {"moved/a.edf": {"a"}, "b.edf": set(), "unlabelled.edf": set()}
    assert gallery.labels_by_recording == labels


def test_a_moved_recording_does_not_match_itself(gallery):
    assert gallery.search(vectors_at(-10), top=1, within="elsewhere.edf")[0].start_s == 4


def test_edited_preprocessing_gives_another_fingerprint(gallery, model, model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    config = json.loads((folder / "model.json").read_text())
    config["preprocess"]["low_pass_hz"] = 20
    (folder / "model.json").write_text(json.dumps(config))
    edited = Model.load(folder)
    assert (
        edited.fingerprint == model.with_settings(low_pass_hz=20).fingerprint != model.fingerprint
    )
    assert model.with_settings(unit="mV", mains_hz=60, stride_s=1).fingerprint == model.fingerprint
    with pytest.raises(EegloomError, match="another filter, reference or scaling"):
        Gallery.load(tmp_path / "gallery.npz", edited)
    with np.load(tmp_path / "gallery.npz") as saved:  # The first release did not note it.
        np.savez(tmp_path / "old.npz", **{key: saved[key] for key in saved if key != "weights"})
    assert Gallery.load(tmp_path / "old.npz", edited).labels == ["a", "b"]


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(vector_store, "_MEMORY_BYTES", 24)
    monkeypatch.setattr(vector_store, "_BLOCK_ROWS", 2)


@pytest.mark.parametrize("stored", ["as written", "compressed", "as on Windows"])
@pytest.mark.usefixtures("little_memory")
def test_a_gallery_larger_than_its_memory_answers_alike_and_outlives_its_file(
    gallery, model, tmp_path, monkeypatch, stored
):
    path = tmp_path / "gallery.npz"
    with np.load(path) as saved:
        arrays = dict(saved)
    np.testing.assert_allclose(arrays["embeddings"][3], vectors_at(80).embeddings[0], atol=1e-6)
    if stored == "compressed":
        np.savez_compressed(path, **arrays)
    monkeypatch.setattr(vector_store, "_CAN_REPLACE_OPEN_FILES", stored != "as on Windows")
    large = Gallery.load(path, model)
    large.add("moved.edf", vectors_at(181, 182, 183, 150, 184, stride_s=1), "c")
    large.save(path)
    for each in (Gallery.load(path, model), large):
        path.unlink(missing_ok=True)
        assert (each.labels, len(each)) == (["a", "b", "c"], 3)
        assert each.identify(vectors_at(90)).score == pytest.approx(1)
        assert [m.start_s for m in each.search(vectors_at(150), top=1)] == [3]


def test_a_gallery_with_one_damaged_vector_is_refused(gallery, model, tmp_path):
    path, vector = tmp_path / "gallery.npz", vectors_at(184).embeddings.astype("<f4").tobytes()
    path.write_bytes(path.read_bytes().replace(vector, bytes(len(vector))))
    with pytest.raises(EegloomError, match="is damaged"):
        Gallery.load(path, model)


def test_someone_who_is_enrolled_after_a_query_is_found_by_the_next(gallery):
    assert gallery.identify(vectors_at(270)).name is None
    gallery.add("c.edf", vectors_at(270), "c")
    assert gallery.identify(vectors_at(270)).name == "c"
