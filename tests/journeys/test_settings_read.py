"""Each stage reads exactly the settings that dvc.yaml lists for it.

The stages' scripts run in this process, while every attribute read on a settings object is noted.
Dumping, copying or validating a whole section reads no setting.
"""

import runpy
import shutil
import sys
from collections import defaultdict
from contextlib import chdir, contextmanager

import pytest
from pydantic import BaseModel
from ruamel.yaml import YAML

from eegloom.orchestration.stage.frame import Stage
from eegloom.core.section import Section
from eegloom.orchestration.repository.studies import create_study
from eegloom.recordings.listing.manifest import Row, read_manifest, write_manifest
from eegloom.study.checks import check_later_stages
from eegloom.study.listed_settings import ALWAYS_READABLE, is_listed
from eegloom.study.params_writer import key_of
from eegloom.study.settings import Settings
from tests.support import ROOT, TINY

STAGES = {
    name: [key for key in stage["params"] if isinstance(key, str)]
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
    if "params" in stage
}
# Some settings are read only with a feature switched on, so between them these use every feature.
STUDIES = {
    "people": [
        "embedder.int8=true",
        "embedder.int8_steps=2",
        "embedder.trunks=[auto, encoder]",
        "embedder.pretrained=false",
    ],
    "classes": [
        "preprocess.events={go: go}",
        "tokenizer.schedule=plateau",
        "embedder.schedule=plateau",
        "encoder.steps=4",
        "encoder.schedule=plateau",
        "embedder.parts.encoder.frozen=false",
        "evaluation.rivals={lazy: {module: 'torch.nn:LazyLinear', arguments: {out_features: 3}}}",
        "evaluation.rival_steps=2",
        "embedder.label=state",
        "embedder.miner=MultiSimilarityMiner",
        "embedder.augment.noise_uv=1",
    ],
}
# The corpus stores these, and applies them when a later stage reads its windows.
STORED_FOR_LATER = {"preprocess.baseline_s", "preprocess.clean"}
# Only a diagnosis, a detector or a BCI reads these, and their own tests show that it does.
OF_OTHER_STUDIES = ("evaluation.positive_", "embedder.detection.", "embedder.commands.")
# Code that reads settings only to refuse them, or to find a hash for the report.
EXEMPT = {
    BaseModel.__init__.__code__,
    BaseModel.model_validate.__func__.__code__,
    check_later_stages.__code__,
    Stage.origin.__code__,
}


def settings_in(section, prefix=""):
    """Yield each setting's dotted key, with the object that holds it and its name there."""
    for name, value in section:
        key = prefix + key_of(section, name)
        if isinstance(value, Section):
            yield from settings_in(value, f"{key}.")
            continue
        yield key, section, name
        for entry in value.values() if isinstance(value, dict) else ():
            if isinstance(entry, Section):
                yield from settings_in(entry, f"{key}.NAME.")


def is_exempt(frame):
    while frame and frame.f_code not in EXEMPT:
        frame = frame.f_back
    return frame is not None


class Reads:
    """What was read of every settings object."""

    def __init__(self):
        self.objects = {}  # Keeping them keeps their ids apart.
        self.names = defaultdict(set)
        self.passed_on = defaultdict(set)

    @contextmanager
    def noting(self):
        def get_attribute(section, name):
            if name in type(section).__pydantic_fields__ and not is_exempt(sys._getframe()):
                self.objects[id(section)] = section
                self.names[id(section)].add(name)
            return object.__getattribute__(section, name)

        def dump(section, **options):
            if options.get("include") and not is_exempt(sys._getframe()):
                self.objects[id(section)] = section
                self.passed_on[id(section)].update(options["include"])
            return BaseModel.model_dump(section, **options)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Section, "__getattribute__", get_attribute, raising=False)
            patch.setattr(Section, "model_dump", dump, raising=False)
            yield

    def keys_of_params(self):
        """Return the keys read of params.yaml itself, and not of a corpus's or a model's copy."""
        roots = [section for section in self.objects.values() if isinstance(section, Settings)]
        return {
            key
            for root in roots
            for key, section, name in settings_in(root)
            if name in self.names[id(section)] | self.passed_on[id(section)]
        }

    def keys_of_any_copy(self):
        """Return the keys read of any object of their class, such as a dataset's own settings.

        One that is passed on by name, as to a model's config, counts if it is read from there.
        """
        read_anywhere = set().union(*self.names.values())
        by_class = defaultdict(set)
        for number, section in self.objects.items():
            by_class[type(section)] |= self.names[number] | (self.passed_on[number] & read_anywhere)
        return {
            key
            for key, section, name in settings_in(Settings())
            for kind, names in by_class.items()
            if name in names and isinstance(section, kind)
        }


def mismatches(reads, listed):
    """Return the keys that were read but not listed, and those listed but never read."""
    allowed = [*listed, *ALWAYS_READABLE]
    unlisted = {key for key in reads.keys_of_params() if not is_listed(key, allowed)}
    expected = {key for key, _, _ in settings_in(Settings()) if is_listed(key, listed)}
    return sorted(unlisted), sorted(expected - reads.keys_of_any_copy())


@pytest.fixture(scope="module")
def recordings(cohort, tmp_path_factory):
    """The cohort with events, and two useless files for the readers of text and of MNE to try."""
    folder = shutil.copytree(cohort, tmp_path_factory.mktemp("reads") / "recordings")
    (folder / "events.tsv").write_text("onset\ttrial_type\n2\tgo\n")
    rows = [row.model_copy(update={"events": "events.tsv"}) for row in read_manifest(folder)]
    (folder / "stages.txt").write_text("W\nN1\nN2\n")
    rows[0] = rows[0].model_copy(update={"events": "stages.txt"})
    for name in ("badly_timed.csv", "broken_raw.fif"):
        (folder / name).write_text("time,Fz\n" + "1.5,2.5\n2.5,3.5\n" * 100)
        rows.append(Row(path=name, dataset=rows[0].dataset, subject=rows[0].subject))
    write_manifest(folder, rows)
    return folder


@pytest.fixture(scope="module")
def reads(recordings):
    reads = {name: Reads() for name in STAGES}
    for name, assignments in STUDIES.items():
        study = recordings.parent / name
        assignments = [*TINY, "data.skip_unreadable=true", *assignments]
        create_study(study, data=recordings, assignments=assignments)
        with chdir(study), pytest.MonkeyPatch.context() as patch:
            patch.setenv("EEGLOOM_PIPELINE_RUN", name)  # Training would leave a value behind.
            # The process that sends to MLflow is slow to start, and reads no settings.
            patch.setenv("EEGLOOM_TRACKING", "offline")
            for stage in STAGES:
                with reads[stage].noting():
                    runpy.run_path(f"stages/{stage}.py")
    return reads


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_reads_exactly_the_settings_that_it_lists(reads, stage):
    unlisted, unread = mismatches(reads[stage], STAGES[stage])
    if stage == "validate":  # It only tells MLflow where the recordings are.
        unlisted.remove("data.path")
        # It passes these sections on whole, to train the twin, the rivals and any folds.
        unread = [key for key in unread if not key.startswith(("embedder.", "split.", "tuning."))]
    unread = [key for key in unread if not key.startswith(OF_OTHER_STUDIES)]
    assert not unlisted, f"list {unlisted} in dvc.yaml"
    unread = set(unread) - (STORED_FOR_LATER & reads["train_embedder"].keys_of_any_copy())
    assert not unread, f"remove {unread}, or switch their feature on in STUDIES"


def test_the_settings_that_no_stage_lists_are_runtime_and_tracking_and_are_read(reads):
    listed = [key for keys in STAGES.values() for key in keys]
    others = {key for key, _, _ in settings_in(Settings()) if not is_listed(key, listed)}
    assert {key.partition(".")[0] for key in others} == {"runtime", "tracking"}
    read = set().union(*(stage.keys_of_params() for stage in reads.values()))
    assert others - read == {"runtime.rendezvous"}, "which only training on several hosts reads"


def test_both_kinds_of_mistake_are_noticed():
    settings, reads = Settings(), Reads()
    with reads.noting():
        print(settings.split.model_dump(), settings.split.by, settings.embedder.steps)
    assert mismatches(reads, ["split"]) == (["embedder.steps"], ["split.test", "split.validation"])
