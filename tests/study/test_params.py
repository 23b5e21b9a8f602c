import re
import subprocess

import pytest
from ruamel.yaml import YAML

from eegloom import EegloomError
from eegloom.study.params import (
    apply_overrides,
    complete_params,
    override_file,
    read_params,
    write_params,
)
from eegloom.study.params_writer import format_params
from eegloom.study.presets import preset, shorten_unused_tokenizer
from eegloom.study.settings import COMMON_SETTINGS, Settings
from tests.study import settings_page
from tests.support import ROOT, commit_all, run

RELEASED = "b0d4caf"
# Text that YAML 1.1 or 1.2 would take for something else, and numbers as keys.
AWKWARD = [
    "preprocess.events={1: 'no', '007': '1e-5', 'on': '09', 'null': '1:30'}",
    "preprocess.channels=[Cz, '1', 'NO']",
    "tokenizer.learning_rate=1e-5",
    "split.by='007'",
    "embedder.label='no'",
]


def leaves(values, prefix=""):
    """Flatten nested settings to dotted keys. An empty mapping is a value."""
    flat = {}
    for key, value in values.items():
        is_nested = isinstance(value, dict) and value
        flat |= leaves(value, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return flat


def parse(text):
    return YAML(typ="safe").load(text)


def comments(text):
    return re.findall(r"# .*", text)


@pytest.fixture(scope="module")
def released_params():
    command = ["git", "show", f"{RELEASED}:params.yaml"]
    shown = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if shown.returncode:
        pytest.skip(f"this copy's git history lacks {RELEASED}")
    return shown.stdout


def test_the_repositorys_params_list_and_explain_every_setting():
    text = (ROOT / "params.yaml").read_text()
    assert text == format_params(preset("demo")), settings_page.__doc__


def test_the_manual_lists_every_setting_with_its_default():
    assert settings_page.PAGE.read_text() == settings_page.page(), settings_page.__doc__


def test_common_settings_are_marked_and_come_first_in_block_yaml():
    text = format_params(apply_overrides(Settings(), AWKWARD))
    marked = re.findall(r"^  # \(common\) .*\n(?:  #.*\n)*  (\w+):", text, re.MULTILINE)
    assert marked == [key.split(".")[1] for key in COMMON_SETTINGS]
    for section, values in parse(text).items():
        common = [key.split(".")[1] for key in COMMON_SETTINGS if key.startswith(f"{section}.")]
        if common:
            assert list(values)[: len(common)] == common
    assert max(map(len, text.splitlines())) <= 100
    assert set(re.findall(r"^ *\w+: ([\[{].*)", text, re.MULTILINE)) <= {"{}", "[]"}


def test_dvc_sets_every_released_key_and_changes_no_other_value(tmp_path, released_params):
    run(tmp_path, "git", "init", "--quiet")
    run(tmp_path, "dvc", "init", "--quiet")
    (tmp_path / "dvc.yaml").write_text("stages:\n  nothing:\n    cmd: echo\n    params: [seed]\n")
    params = tmp_path / "params.yaml"
    write_params(params, preset("demo"))
    commit_all(tmp_path)
    keys = leaves(parse(released_params))
    assert "embedder.losses.SupConLoss.arguments.temperature" in keys
    # DVC refuses a key that the file lacks. It does not know which values eegloom takes.
    run(tmp_path, "dvc", "exp", "run", *(f"-S{key}=changed" for key in keys))
    written = leaves(parse(params.read_text()))
    assert {written[key] for key in keys} == {"changed"}

    settings = apply_overrides(Settings(), AWKWARD)
    write_params(params, settings)
    assert read_params(params) == settings
    changes = ["embedder.parts.encoder.frozen=false", "preprocess.events.1=left"]
    run(tmp_path, "dvc", "exp", "run", *(f"-S{change}" for change in changes))
    assert read_params(params) == apply_overrides(settings, changes)


def test_an_override_in_the_file_leaves_every_comment_above_its_setting(tmp_path):
    overrides = {
        "preprocess.channels": ["Cz", "Fz"],
        "preprocess.events.T1": "left",
        "tokenizer.steps": 5,
        "tokenizer.validation_groups": [],
        "embedder.parts.time.frozen": True,
        "evaluation.groups": ["state"],
    }
    params = tmp_path / "params.yaml"
    write_params(params, Settings())
    override_file(params, overrides)
    settings = read_params(params)
    assert (settings.tokenizer.steps, settings.preprocess.events) == (5, {"T1": "left"})

    def comments_and_their_settings(text):
        return re.findall(r"# .*\n *[\w#]+", text)

    expected = comments_and_their_settings(format_params(settings))
    assert comments_and_their_settings(params.read_text()) == expected


def test_completing_a_released_file_only_adds_lines(tmp_path, released_params):
    edited = released_params.replace("  steps: 400\n", "  steps: 7  # Enough for a pilot.\n")
    edited = re.sub(r"  (window_s|  mask_s|resamples): .*\n", "", edited)
    params = tmp_path / "params.yaml"
    params.write_text(edited)
    before = read_params(params)
    complete_params(params)
    assert read_params(params) == before
    assert leaves(parse(params.read_text())).keys() == leaves(before.model_dump()).keys()
    remaining = iter(params.read_text().splitlines())
    assert all(line in remaining for line in edited.splitlines()), "in their order"


@pytest.mark.parametrize(
    "text",
    [
        "# Mine.\nseed: 3",
        "split: {by: session}  # Mine.\naudit: {}\n",
        "preprocess:\n    channels:\n    - Cz\n# Mine.\nembedder:\n    steps: 3\n",
    ],
)
def test_completing_a_handwritten_file_keeps_its_values_and_comments(tmp_path, text):
    params = tmp_path / "params.yaml"
    params.write_text(text)
    before = read_params(params)
    complete_params(params)
    assert read_params(params) == before
    assert leaves(parse(params.read_text())).keys() == leaves(before.model_dump()).keys()
    assert "# Mine." in comments(params.read_text())


def test_overrides_survive_writing_and_reading(tmp_path):
    settings = apply_overrides(
        Settings(),
        [
            "embedder.label='a: #b'",
            "tokenizer.learning_rate=1e-5",
            "tokenizer.parts.encoder.frozen=true",
        ],
    )
    write_params(tmp_path / "params.yaml", settings)
    assert read_params(tmp_path / "params.yaml") == settings
    assert (settings.embedder.label, settings.tokenizer.learning_rate) == ("a: #b", 1e-5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("tokenizer.stpes=5", "tokenizer.stpes is not a setting. Did you mean 'steps'?"),
        ("window_s=2", "window_s is not a setting. Did you mean 'preprocess.window_s'?"),
        ("embeder.steps=5", "Did you mean 'embedder'?"),
        ("embedder.parts.time.frozn=true", "Did you mean 'frozen'?"),
        ("tokenizer.codes=1", "tokenizer.codes is 1, but it should be greater than or equal to 2"),
        ("tokenizer.heads=7", "heads (7) must divide width"),
        ("preprocess.high_pass_hz=90", "must be below low_pass_hz"),
        ("preprocess.window_s=0", "preprocess.window_s"),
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


@pytest.mark.parametrize(
    "key",
    ["evaluation.resamples", "tokenizer.batch_size", "embedder.batch_size", "embedder.hard_pool"],
)
def test_an_absurd_size_is_refused_with_its_limit(key):
    with pytest.raises(EegloomError, match=rf"{key} is 1000000, but .* less than or equal to"):
        apply_overrides(Settings(), [f"{key}=1000000"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_that_windows_saved_are_read_and_edited(tmp_path, encoding):
    params = tmp_path / "params.yaml"
    params.write_bytes("data:\r\n  path: données  # µV\r\n".encode(encoding))
    override_file(params, {"seed": 3})
    assert (read_params(params).data.path, read_params(params).seed) == ("données", 3)


@pytest.mark.parametrize(
    ("assignments", "steps"),
    [
        ([], 1200),
        (["embedder.label=state"], 200),
        (["embedder.trunks=[encoder]", "encoder.steps=10"], 200),
        (["embedder.label=state", "embedder.trunks=[auto, tokenizer]"], 1200),
        (["embedder.label=state", "tokenizer.levels=8"], 1200),
    ],
)
def test_a_tokenizer_that_nothing_uses_and_nobody_has_set_is_short(assignments, steps):
    settings = shorten_unused_tokenizer(apply_overrides(preset("cpu"), assignments))
    assert settings.tokenizer.steps == steps


def test_only_the_larger_presets_pretrain_an_encoder():
    names = "demo", "cpu", "gpu", "labram"
    assert [name for name in names if preset(name).encoder.is_trained] == ["gpu", "labram"]
