"""What a cross-validation or a search starts from: this study's settings and recordings."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from eegloom.core.digest import digest, hash_text
from eegloom.orchestration.crossvalidation.training import list_pretrained
from eegloom.orchestration.stage.earlier import make_paths_absolute
from eegloom.orchestration.stage.lineage import content_hash
from eegloom.orchestration.stage.sources import hash_source
from eegloom.recordings.listing.folders import list_recordings
from eegloom.recordings.listing.manifest import Row, write_manifest
from eegloom.study.checks import check_later_stages
from eegloom.study.params import override_settings, read_params
from eegloom.study.settings import Settings
from eegloom.study.sources_file import SOURCES

_ONLY_FOR_THE_REPORT = {"positive_class", "positive_above", "average_channels", "figure_format"}


def read_study(changes: Mapping[str, object]) -> tuple[Settings, list[Row]]:
    """Return the checked settings and the recordings. A setting in `changes` is no longer tuned."""
    settings = override_settings(read_params(), changes)
    if fixed := changes.keys() & settings.tuning.replaced.keys():
        tuning = settings.tuning.model_dump(mode="json", include={"space", "replaced"})
        rest = {f"tuning.{n}": {k: v[k] for k in v if k not in fixed} for n, v in tuning.items()}
        settings = override_settings(settings, rest)
    settings = make_paths_absolute(settings)
    listed = list_recordings(Path(settings.data.path).resolve(), settings.data.pattern)
    rows = [row for row in listed if not row.exclude]
    check_later_stages(rows, settings, has_modules=False)
    return settings, rows


def write_fold(folder: Path, data: Path, rows: Sequence[Row]) -> None:
    """List the recordings of the folder `data`, with their splits, for `preprocess_fold`."""
    write_manifest(folder / "data", [row.relocate(lambda path: str(data / path)) for row in rows])


def hash_inputs(settings: Settings, *others: object) -> str:
    """Hash everything that affects training and scores, for the study in the current folder."""
    unused = {"runtime", "tracking", "tokenizer", "audit", "encoder"} - list_pretrained(settings)
    if "encoder" in settings.embedder.trunks:  # Even with random weights, it has a shape.
        unused.discard("encoder")
    sources = [source for source in SOURCES if source.removesuffix("_from") not in unused]
    values = settings.model_dump(mode="json", exclude=unused)
    for name in _ONLY_FOR_THE_REPORT:
        del values["evaluation"][name]
    code = digest(Path(str(files("eegloom"))), "*.py")
    hashes = [hash_source(source, settings) for source in sources]
    return hash_text(repr([code, content_hash(Path(settings.data.path)), values, hashes, *others]))
