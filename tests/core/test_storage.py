import json
from typing import ClassVar

import pytest

from eegloom import EegloomError
from eegloom.core.storage import Stored, atomic_write, fill_new_folder


class Note(Stored):
    FORMAT: ClassVar[str] = "note"
    text: str


def test_a_new_folder_gets_all_or_nothing_and_only_once(tmp_path):
    def fill(*names):
        with fill_new_folder(tmp_path) as draft:
            for name in names:
                (draft / name).touch()

    with pytest.raises(FileNotFoundError):
        fill("first", "missing/second")
    assert not list(tmp_path.iterdir())
    (tmp_path / ".unfinished").mkdir()  # As a killed command leaves it.
    (tmp_path / ".unfinished/first").touch()
    fill("whole")
    with pytest.raises(EegloomError, match="is not empty"):
        fill("other")
    assert [path.name for path in tmp_path.iterdir()] == ["whole"]


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    def fail_half_way():
        with atomic_write(tmp_path / "file") as draft:
            draft.write_text("ne")
            raise OSError

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError):  # noqa: PT011
        fail_half_way()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_stored_format_round_trips_with_its_version(tmp_path):
    Note(text="é").save(tmp_path)
    assert Note.load(tmp_path).text == "é"
    assert json.loads((tmp_path / "note.json").read_text())["version"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": "eegloom-note", "version": 2, "text": ""}', "version 2.*newer eegloom"),
        ('{"format": "eegloom-other", "version": 1, "text": ""}', "damaged"),
        ('{"format": "eegloom-note", "version": 1}', "damaged"),
        ('{"format": "eegloom-no', "damaged"),
        ("[]", "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, content, message):
    (tmp_path / "note.json").write_text(content)
    with pytest.raises(EegloomError, match=message):
        Note.load(tmp_path)
