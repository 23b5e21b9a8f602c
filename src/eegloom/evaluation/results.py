"""What a test finds: the contents of validate.json, validation.json and crossvalidation.json."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from eegloom.core.errors import EegloomError
from eegloom.evaluation.systems.names import title_systems
from eegloom.metrics import METRICS, Metric
from eegloom.targets import TARGETS, TargetKind
from eegloom.targets.base import Target

Scores = dict[str, float]
"""One system's metrics, by name."""

_SIGNIFICANCE = 0.05 + 1e-9  # A p-value of exactly 1 in 20 counts, however it was rounded.


class Result(BaseModel):
    """The base of all results. Their JSON holds only the fields that were set."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate(read_json(path))


class Estimate(Result):
    """A metric and, where it has one, its 95% interval."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def margin(self) -> float | None:
        return None if self.low is None or self.high is None else (self.high - self.low) / 2

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


Estimates = dict[str, Estimate]


class ChanceTest(Result):
    unit: str
    units: int
    p_value: float | None
    """None if the units are too few for any result to be significant at 5%."""
    enough: str | None
    """In that case, how many would be enough, in words."""

    @property
    def at_chance(self) -> bool | None:
        return None if self.p_value is None else not is_significant(self.p_value)


class InformationTransfer(Result):
    bits_per_trial: float
    trial_every_s: float
    bits_per_minute: float


class ControlScore(Result):
    score: float
    """The headline metric."""
    is_suspect: bool | None
    model_after: Estimate | None = None
    """For a covariate, the model's score on windows that are matched on it, if any are."""


class Diagnosis(Result):
    """How well one answer for each person finds those of the positive class."""

    positive_class: str
    threshold: float
    positives: int
    negatives: int
    sensitivity: Estimate
    specificity: Estimate


class DetectionFacts(Result):
    """What a test of events was scored on, and how."""

    scoring: str
    events: int
    hours: float
    """Without the unusable time."""
    by_class: dict[str, Scores]


class WithoutSuspects(Result):
    """What is left of the model's result without the sources of its suspect controls."""

    removed: list[str]
    """The controls whose source was removed from the signals, for a new fit."""
    matched: list[str]
    """The controls that were allowed for, by scoring matched windows."""
    windows: int
    score: Estimate | None = None
    """The headline metric. None if no windows match."""
    chance_test: ChanceTest | None = None

    @property
    def at_chance(self) -> bool | None:
        return self.chance_test.at_chance if self.chance_test else None


class Scorecard(Result):
    """validate.json. In the file, systems are top-level keys, and `score` has the metric's name."""

    systems: dict[str, Scores]
    by_person: dict[str, Scores] = {}
    """The same with one answer for each person, where each has one label."""
    diagnosis: Diagnosis | None = None
    detection: DetectionFacts | None = None
    commands: dict[str, Scores] = {}
    """The metrics of each of `COMMAND_RULES`."""
    controls: dict[str, ControlScore] = {}
    without_suspects: WithoutSuspects | None = None
    headline: str
    chance_level: float | None = None
    """None in files from the first release, which had no test against chance."""
    at_chance: bool | None = False
    """It is false only if the model beats guessing both with and without any suspects."""
    chance_test: ChanceTest | None = None
    within_chance: dict[str, bool] = {}
    """Whether the model's difference from each baseline may be chance."""

    label: str
    target: TargetKind
    held_out: str
    threshold: float | None = None
    information_transfer: InformationTransfer | None = None
    onnx_bytes: dict[str, int] = {}
    crossvalidation: dict[str, Any] | None = None
    """In a small study, the pooled result of its cross-validation, which reports lead with."""

    people: int
    windows: int
    clean_windows: int = 0
    unanswered_windows: int = 0
    guessing: list[str] = []
    """The baselines and controls that answer no window."""
    people_left_out: int = 0
    recordings_left_out: int = 0
    people_seen_in_pretraining: int = 0
    namesakes: int = 0
    """In another cohort, the people who have the code of someone in training."""
    people_with_one_session: int = 0
    people_with_one_recording: int = 0

    simulated: bool = False
    sessions_may_be_shared: bool = False
    uses_encoder: bool = False

    @property
    def metric(self) -> Metric:
        return METRICS[self.headline]

    @property
    def pooled(self) -> Self | None:
        return self.model_validate(self.crossvalidation) if self.crossvalidation else None

    @property
    def kind(self) -> type[Target]:
        return TARGETS[self.target]

    def score(self, system: str = "model") -> float:
        return self.systems[system][self.headline]

    def format_score(self, system: str = "model") -> str:
        return self.metric.format(self.score(system))

    @model_validator(mode="before")
    @classmethod
    def _gather_systems(cls, flat: dict[str, Any]) -> dict[str, Any]:
        if "systems" in flat:
            return flat
        of_people = flat["label"] == "subject"
        first_release = {
            "target": "identity" if of_people else "classes",
            "headline": "equal_error_rate" if of_people else "balanced_accuracy",
        }
        fields = first_release | flat | {"systems": {key: flat[key] for key in title_systems(flat)}}
        if controls := flat.get("controls"):
            fields["controls"] = {
                n: c | {"score": c[flat["headline"]]} for n, c in controls.items()
            }
        return fields

    @model_serializer(mode="wrap")
    def _spread_systems(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = serialize(self)
        for control in fields.get("controls", {}).values():
            control[self.headline] = control.pop("score")
        return {**fields.pop("systems"), **fields}


class GroupScores(Result):
    windows: int
    figures: Estimates
    """The group's metrics."""


class CalibrationGain(Result):
    """Balanced accuracy on the windows that were not used for calibration."""

    people: int
    before: Estimate
    after: Estimate
    gain: Estimate
    labelled: bool = True
    windows: int = 0
    """The number of calibration windows, for a point of the curve."""
    trials: int = 0
    """The number of calibration trials per class, for `evaluation.calibration_trials`."""


class Importance(Result):
    """The permutation importance of a group of electrodes, or of a span of time or frequency."""

    channels: list[str] = []
    span: tuple[float, float] | None = None
    rise: float
    margin: float

    @property
    def name(self) -> str:
        if self.span:
            return "{:g} to {:g}".format(*self.span)
        first, *others = self.channels
        return f"{first} +{len(others)}" if others else first


class CapScore(Result):
    channels: list[str]
    score: Estimate
    change: Estimate
    """The difference from the score with all channels."""


class DataUse(Result):
    """How many of a split's windows or trials have the label, and how many of those were used."""

    dataset: str
    split: str
    people: int
    recordings: int
    hours: float
    labelled: int
    clean: int
    used: int


class Details(Result):
    """validation.json. Any other entries are those of `Outcome.details`."""

    model_config = ConfigDict(extra="allow")

    resampled: str
    systems: dict[str, Estimates]
    model_minus: Estimates
    """The model's headline metric minus each baseline's."""
    groups: dict[str, dict[str, GroupScores]]
    """By column, and then by its value."""
    controls: dict[str, Estimates] = {}
    by_person: dict[str, Estimates] = {}
    commands: dict[str, Estimates] = {}
    accuracy_by_time: list[tuple[float, float]] = []
    """Seconds after the cue, with the share of the cues that are right by then."""
    data: list[DataUse] = []
    people_left_out: list[str] = []
    people_seen_in_pretraining: list[str] = []
    """These two name the people whom the `Scorecard` counts."""
    diagnoses: list[dict[str, Any]] = []
    """Where each person has one class: their `subject`, `true`, `predicted` and `probability`."""
    trunk_weights: dict[str, float] = {}
    calibration: CalibrationGain | None = None
    calibration_curve: list[CalibrationGain] = []
    dependence: dict[str, list[Importance]] = {}
    fewer_channels: list[CapScore] = []


class UnitScore(Result):
    """The headline metric of one person or, in a study of one person, of a session or recording."""

    score: float
    stratum: str
    """Its class, if it has only one."""
    labels_hash: str = ""
    """A hash of its distinct true labels."""


class PermutedScore(Result):
    score: float
    p_value: float
    null: list[float]
    """The scores with shuffled labels."""


class PermutationTest(Result):
    permutations: int
    shuffled: str
    """What exchanged labels, such as "people"."""
    metric: str
    by_window: PermutedScore
    by_person: PermutedScore | None


class Cluster(Result):
    span_s: tuple[float, float]
    p_value: float


class OverTime(Result):
    """The AUROC of decoding from one time of the trial."""

    time_s: list[float]
    scores: list[float]
    margins: list[float]
    generalisation: list[list[float]]
    """By the time of training, and then by that of testing."""
    unit: str
    units: int
    clusters: list[Cluster]


class Comparison(Result):
    """The first result's metric minus the second's, as a mean over the units that both tested."""

    first: str
    second: str
    metric: str
    unit: str
    units: int
    difference: float
    interval: tuple[float, float]
    p_value: float
    simulated: bool


class CrossValidation(Result):
    """crossvalidation.json."""

    folds: list[Scorecard]
    mean: Scorecard
    pooled: Scorecard
    """All folds' test windows, scored as one test."""
    margins: dict[str, float | None]
    """Half of the width of each system's pooled interval."""
    intervals: Details
    people: list[dict[str, Any]]
    """The rows of people.csv."""
    units: dict[str, UnitScore] = {}
    origin: dict[str, str] = {}
    """The commit, and the hash of the recordings."""
    tuned: list[str] = []
    """The settings that each fold tuned for itself."""
    permutation_test: PermutationTest | None = None
    over_time: OverTime | None = None


def is_significant(p_value: float) -> bool:
    return p_value <= _SIGNIFICANCE


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON file that a stage has written, or say how to get it."""
    if not path.is_file():
        raise EegloomError(
            f"There is no {path.resolve()}. Run this in a study's top folder, after `dvc repro` "
            "or `dvc pull`."
        )
    return dict(json.loads(path.read_text(encoding="utf-8")))
