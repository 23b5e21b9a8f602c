"""What an earlier release stored still opens, and means the same.

A model's files do not hold the views that have no weights, so only this notices a change to them.
"""

from pathlib import Path

import numpy as np
import pytest

import eegloom

STORED = [Path(__file__).parent / "v1" / name for name in ("people", "classes")]


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_stored_model_gives_its_stored_results(folder):
    model, recording = eegloom.load(folder / "model", device="cpu"), folder.parent / "recording.edf"
    embedded, decoded = model.embed(recording), model.decode(folder / "tokens.npz")
    for result, name in ((embedded, "vectors"), (decoded, "decoded")):
        with np.load(folder / f"{name}.npz") as stored:
            for key in (key for key in stored if stored[key].dtype.kind == "f"):
                np.testing.assert_allclose(getattr(result, key), stored[key], rtol=1e-3, atol=2e-3)
    same = model.tokenize(recording).tokens == eegloom.Tokens.load(folder / "tokens.npz").tokens
    assert same.mean() > 0.9  # Another processor may break a near tie the other way.
    assert eegloom.Gallery.load(folder / "gallery.npz", model).identify(embedded).nearest == "noise"
