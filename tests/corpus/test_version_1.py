"""A corpus that the released code wrote opens as one that is built today."""

import json
import sys

import numpy as np
import pytest

from eegloom.corpus.store import Corpus
from tests.support import corpora_of, run

SETTINGS = {
    "window_s": 2,
    "stride_s": 1.5,
    "reference": ["Fz"],
    "events": {"T1": "left", "T2": "right"},
    "event_offset_s": 0.5,
    "datasets": {"x": {"event_offset_s": -0.25}},
}
BUILD = """
import json, sys
from pathlib import Path
from eegloom.corpus.build import build_corpus
from eegloom.corpus.settings import DataSettings, PreprocessSettings, SplitSettings

settings = PreprocessSettings(**json.loads(sys.argv[2]))
places = {"ledger": Path("splits.csv"), "folder": Path("corpus"), "cache": Path("cache")}
build_corpus(DataSettings(path=sys.argv[1]), settings, SplitSettings(), **places)
"""


@pytest.fixture
def released(release, annotated, tmp_path):
    """The training split, as the released code writes it."""
    arguments = "-c", BUILD, annotated, json.dumps(SETTINGS)
    run(tmp_path, sys.executable, *arguments, PYTHONPATH=str(release / "src"))
    return tmp_path / "corpus/train"


def test_it_has_the_same_windows_trials_and_labels_and_stays_as_it_is(
    released, annotated, tmp_path
):
    before = {path: path.read_bytes() for path in released.rglob("*.*")}
    assert json.loads(before[released / "corpus.json"])["version"] == 1
    old, new = Corpus.open(released), corpora_of(annotated, tmp_path / "new", SETTINGS)["train"]
    added_since = {"positions": {}, "hum": (), "samples_hash": ""}
    assert old.entries == [entry.model_copy(update=added_since) for entry in new.entries]
    assert old.label_type("age") == "number"
    np.testing.assert_array_equal(old.values("age"), new.values("age"))

    old_signals, new_signals = Corpus.open_signals(released), Corpus.open_signals(new.folder)
    pairs = [(old, new), (old.trials(), new.trials()), (old_signals, new_signals)]
    for first, second in [*pairs, (old.whole_second_windows(), new_signals)]:
        assert first.settings == second.settings.model_copy(update={"standard_places_only": True})
        assert first.held_out == second.held_out
        for name in set(second.table.dtype.names) - {"event_duration_s"}:
            np.testing.assert_array_equal(first.table[name], second.table[name])
        for name, labels in second.columns().items():
            np.testing.assert_array_equal(first.columns()[name], labels)
        np.testing.assert_array_equal(*(next(c.batches(["Cz", "Pz"])) for c in (first, second)))
    assert np.isnan(old.trials().table["event_duration_s"]).all()
    assert {path: path.read_bytes() for path in released.rglob("*.*")} == before
