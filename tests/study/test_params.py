import re

import pytest

from eegloom import EegloomError
from eegloom.study.params import apply_overrides, format_params, read_params
from eegloom.study.presets import preset
from eegloom.study.settings import Settings
from tests.study import settings_page
from tests.support import ROOT


def test_the_repositorys_params_list_and_explain_every_setting():
    assert (ROOT / "params.yaml").read_text() == format_params(preset("demo"))


def test_every_setting_is_documented_and_used():
    assert settings_page.PAGE.read_text() == settings_page.page(), settings_page.__doc__
    sources = [*(ROOT / "src").rglob("*.py"), *(ROOT / "stages").glob("*.py")]
    read = set(re.findall(r"\.(\w+)", "".join(path.read_text() for path in sources)))
    documented = set(re.findall(r"^\| `(\w+)` \| [`S]", settings_page.page(), re.MULTILINE))
    assert len(documented) > 100
    assert documented - read <= {"from"}, "which the code calls earlier"


def test_overrides_survive_writing_and_reading(tmp_path):
    settings = apply_overrides(
        Settings(),
        [
            "embedder.label=a: b".replace("a: b", "'a: #b'"),
            "tokenizer.learning_rate=1e-5",
            "tokenizer.parts.encoder.frozen=true",
        ],
    )
    (tmp_path / "params.yaml").write_text(format_params(settings))
    assert read_params(tmp_path / "params.yaml") == settings
    assert (settings.embedder.label, settings.tokenizer.learning_rate) == ("a: #b", 1e-5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("tokenizer.stpes=5", "tokenizer.stpes is not a setting. Did you mean 'steps'?"),
        ("embeder.steps=5", "Did you mean 'embedder'?"),
        ("embedder.parts.time.frozn=true", "Did you mean 'frozen'?"),
        ("tokenizer.codes=1", "tokenizer.codes is 1, but it should be greater than or equal to 2"),
        ("tokenizer.heads=7", "heads (7) must divide width"),
        ("preprocess.high_pass_hz=90", "must be below low_pass_hz"),
        ("preprocess.window_s=2.5", "2.5 is no whole number of seconds from 1 to 60"),
        ("preprocess.window_s=0.5", "give a shorter trial a window of 1"),
        ("preprocess.datasets.a.unti=mV", "dataset a cannot set unti. Did you mean 'unit'?"),
        ("preprocess.datasets.a.window_s=2", "It is the same for all"),
        ("preprocess.datasets.a.gain=-1", "greater than 0"),
        ("tokenizer=5", "should hold settings"),
        ("seed.value=5", "seed has no settings of its own"),
        ("seed", "KEY=VALUE"),
        ("seed=[", "not valid YAML"),
    ],
)
def test_a_mistake_names_the_setting_and_the_remedy(assignment, message):
    with pytest.raises(EegloomError, match=re.escape(message)):
        apply_overrides(Settings(), [assignment])


def test_steps_that_a_user_sets_replace_a_presets_epochs():
    assert preset("labram").tokenizer.total_steps(batches_per_pass=64) == 200
    assert apply_overrides(preset("labram"), ["tokenizer.steps=5"]).tokenizer.total_steps(64) == 5


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text("seed: 1\nseed: 2\n")
    with pytest.raises(EegloomError, match="line 2: found duplicate key"):
        read_params(tmp_path / "params.yaml")
