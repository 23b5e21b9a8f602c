import pytest

from eegloom import EegloomError
from eegloom.study.listed_settings import restrict_settings
from eegloom.study.settings import Settings


def test_a_stage_can_read_only_what_it_lists():
    settings = Settings(seed=3)
    listed = restrict_settings(settings, ["seed", "split", "tokenizer.from"], "mine")
    assert (listed.seed, listed.split, listed.runtime) == (3, settings.split, settings.runtime)
    assert listed.tokenizer.earlier is None
    with pytest.raises(EegloomError, match=r"mine reads the setting tokenizer\.steps.*dvc\.yaml"):
        _ = listed.tokenizer.steps
    with pytest.raises(EegloomError, match="reads the setting embedder,"):
        _ = listed.embedder
    with pytest.raises(AttributeError, match="model_dump"):
        listed.model_dump()
