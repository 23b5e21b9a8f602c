"""Finding mistakes in the settings of later stages, before hours of training lead up to them."""

from collections.abc import Iterable

from eegloom.core.errors import EegloomError, check_columns, prefix_errors, suggest_spelling
from eegloom.corpus.store import EVENT
from eegloom.embedder.foreign.files import list_local_files
from eegloom.embedder.settings import PARTS, EmbedderSettings
from eegloom.recordings.listing.manifest import Row, column_names
from eegloom.study.listed_settings import lift_restriction
from eegloom.study.settings import Settings
from eegloom.targets import TARGETS


def check_later_stages(
    rows: Iterable[Row], settings: Settings, *, has_modules: bool = True
) -> None:
    """Refuse settings that name an unknown column, trunk, network, part, loss or miner.

    Pass `has_modules=False` where the user's modules cannot be imported yet, as in `eegloom init`.
    """
    settings, rows = lift_restriction(settings), [row for row in rows if not row.exclude]
    embedder, columns = settings.embedder, {EVENT, *column_names(rows)}
    target = TARGETS[embedder.possible_kinds[0]](embedder.label, embedder.enrol_by)
    for setting, column in target.columns().items():
        check_columns(setting, [column], columns)
    for setting, groups in (
        ("tokenizer.validation_groups", settings.tokenizer.validation_groups),
        ("encoder.validation_groups", settings.encoder.validation_groups),
        ("embedder.validation_groups", embedder.validation_groups),
        ("evaluation.groups", settings.evaluation.groups),
    ):
        check_columns(setting, groups, {*columns, "start_s"})
    check_columns("evaluation.covariates", settings.evaluation.covariates or (), columns - {EVENT})
    settings.evaluation.check_positive_class({row.label(embedder.label) for row in rows} - {""})
    tested = {row.person for row in rows if row.split == "test"}
    if len(tested) == 1 and settings.split.by == embedder.label == "subject":
        raise EegloomError(
            "recordings.csv puts 1 person in test, but telling people apart takes 2. Change its "
            "split column."
        )
    _check_trunks(embedder)
    _check_encoder(settings)
    _check_networks(settings, has_modules)
    _check_parts(embedder)
    _check_objective(embedder)


def _check_trunks(embedder: EmbedderSettings) -> None:
    """Look up the trunks' names, unless they are the defaults. Importing torch is slow."""
    if not set(embedder.trunks) <= set(EmbedderSettings().trunks):
        from eegloom.embedder.trunks.choice import check_trunk_names

        check_trunk_names(embedder.trunks, embedder.networks)


def _check_encoder(settings: Settings) -> None:
    embedder = settings.embedder
    if "encoder" in embedder.trunks and embedder.pretrained and not settings.encoder.is_wanted:
        raise EegloomError(
            "embedder.trunks names encoder, but encoder.steps is 0. Raise it, such as to 3000, or "
            "set encoder.from. For random weights, set embedder.pretrained to false."
        )


def _check_networks(settings: Settings, has_modules: bool) -> None:
    """Look up third-party networks and their files. The slow imports happen only if any is set."""
    for setting, networks in (
        ("embedder.networks", settings.embedder.chosen_networks),
        ("evaluation.rivals", settings.evaluation.rivals),
    ):
        for name, network in networks.items():
            from eegloom.embedder.foreign.build import find_class
            from eegloom.embedder.trunks.choice import check_trunk_names

            with prefix_errors(f"{setting}.{name}"):
                check_trunk_names([], [name])
                if has_modules or not network.module:
                    find_class(network)
                    list_local_files(network)


def _check_parts(embedder: EmbedderSettings) -> None:
    known = {*PARTS, *embedder.trunks, *embedder.networks}
    for name in embedder.parts:
        if name not in known:
            raise EegloomError(
                f"embedder.parts names '{name}', which the model lacks. "
                f"{suggest_spelling(name, known)}"
            )


def _check_objective(embedder: EmbedderSettings) -> None:
    """Build the losses and the miner, unless they are the defaults. Importing them is slow."""
    if embedder.tunes_metric_learning:
        from eegloom.embedder.learning.objective import MetricObjective

        MetricObjective(embedder, classes=100, width=128)
