import errno

import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.core.temporary import temporary_array, temporary_folder


def test_a_mapped_array_has_its_space_from_the_start(tmp_path, monkeypatch):
    path = tmp_path / "array"
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: path.open("w+b"))
    values = temporary_array((3000, 512), np.dtype("float32"))
    assert path.stat().st_blocks * 512 >= values.nbytes == 3000 * 512 * 4


def test_a_full_temporary_folder_is_named_with_its_remedy():
    with (
        pytest.raises(EegloomError, match=r"temporary folder .* is full.*TMPDIR"),
        temporary_folder(),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")
