"""A stream answers as the file would, from past samples alone."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eegloom import EegloomError
from eegloom.recordings.read import read_recording

REST = "sim000_session1_rest.edf"


@pytest.fixture(scope="module")
def signal(cohort):
    """The microvolts of a file, and their description."""
    recording = read_recording(cohort / REST)
    described = {"rate_hz": recording.rate_hz, "channels": recording.montage.channels}
    return recording.excerpt(), described


def push_all(stream, samples, sizes):
    edges = itertools.takewhile(samples.shape[1].__gt__, itertools.accumulate(sizes))
    results = [stream.push(chunk) for chunk in np.split(samples, list(edges), axis=1)]
    return [np.concatenate([vars(r)[name] for r in results]) for name in ("start_s", "embeddings")]


@pytest.mark.parametrize("changes", [{}, {"reference": "average"}, {"scaling": "robust"}])
def test_a_stream_gives_the_windows_of_the_file(model, cohort, signal, changes):
    model, (samples, described) = model.with_settings(**changes), signal
    stream = model.stream(**described, stride_s=1.35)
    start_s, vectors = push_all(stream, samples, itertools.repeat(37))
    expected = model.embed(cohort / REST, stride_s=1.35)
    np.testing.assert_allclose(start_s, expected.start_s)
    assert (vectors * expected.embeddings).sum(1).min() > 0.95


@settings(max_examples=5)
@given(st.lists(st.integers(0, 900), min_size=1, max_size=5).filter(lambda sizes: sum(sizes) > 50))
def test_the_sizes_of_the_chunks_change_nothing(model, signal, sizes):
    samples, described = signal
    _, vectors = push_all(model.stream(**described), samples, itertools.cycle(sizes))
    np.testing.assert_array_equal(vectors, model.stream(**described).push(samples).embeddings)


def test_a_window_comes_with_its_last_sample_and_reads_no_later_one(model, signal):
    samples, described = signal
    length, stream = round(4 * described["rate_hz"]), model.stream(**described)
    assert stream.push(samples[:, : length - 1]).embeddings.shape == (0, model.dimensions)
    first = stream.push(samples[:, length - 1 : length])
    altered = np.hstack([samples[:, :length], 9 * samples[:, length:]])
    together = model.stream(**described).push(altered)
    np.testing.assert_array_equal(first.embeddings, together.embeddings[:1])


def test_forgetting_old_samples_changes_no_window_and_keeps_memory_flat(model, signal):
    samples, described = signal
    stream, held, vectors = model.stream(**described, stride_s=30), [], []
    tracemalloc.start()
    for _ in range(40):
        vectors.append(stream.push(samples).embeddings[:, :8].copy())
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[10] < 2 * samples.nbytes
    at_once = model.stream(**described, stride_s=30).push(np.tile(samples, 40))
    np.testing.assert_array_equal(np.concatenate(vectors), at_once.embeddings[:, :8])


def test_lost_samples_make_a_window_unclean_and_spoil_no_later_one(model, signal):
    samples, described = signal
    damaged = samples.copy()
    damaged[described["channels"].index("C3"), 100:110] = np.nan
    result = model.stream(**described).push(damaged)
    assert result.clean.tolist() == [False, True, True]
    assert np.isfinite(result.embeddings).all()


def test_events_may_be_marked_early_late_and_in_any_order(model, signal):
    samples, described = signal
    stream = model.stream(**described, events=True)
    stream.mark(6.5, "early")
    assert not len(stream.push(samples[:, : round(10 * described["rate_hz"])]).start_s)
    stream.mark(2, "late")
    result = stream.push(samples[:, round(10 * described["rate_hz"]) :])
    assert (result.start_s.tolist(), result.labels.tolist()) == ([2, 6.5], ["late", "early"])
    stream.push(samples)
    with pytest.raises(EegloomError, match="holds samples from 10 s on"):
        stream.mark(9)


def test_mistakes_are_named(model, signal):
    samples, described = signal
    with pytest.raises(EegloomError, match=rf"The stream.*\({len(samples)}, samples\)"):
        model.stream(**described).push(samples.T)
    with pytest.raises(EegloomError, match="unit='V'"):
        model.stream(**described).push(samples * 1e-6)
    with pytest.raises(EegloomError, match="too many to interpolate"):
        model.stream(rate_hz=250, channels=model.channels[:1])
    with pytest.raises(EegloomError, match="events=True"):
        model.stream(**described).mark(1)
