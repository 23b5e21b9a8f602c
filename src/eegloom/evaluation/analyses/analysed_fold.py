"""A fold's windows as the analyses read them: repaired and cleaned, without using labels."""

from typing import NamedTuple, Self

from eegloom.corpus.regroup import Splits, regroup
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.selection import with_label
from eegloom.embedder.network import Embedder
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.start import new_embedder, settle_choices

_TRAINING_WINDOWS = 4000
_TEST_WINDOWS = 6000  # In all folds together.


class AnalysedFold(NamedTuple):
    embedder: Embedder
    """An embedder with the quick trunks, which are fitted without labels, and no readout."""
    training: Corpus
    test: Corpus

    @classmethod
    def prepare(cls, splits: Splits, label: str, kind: str, folds: int) -> Self:
        """Take an even sample of one of so many `folds`. Validation counts as training."""
        quick = EmbedderSettings.model_validate({"label": label, "target": kind, "effort": "quick"})
        training = regroup(splits[:2], like=splits.train)
        embedder = new_embedder(
            training, splits.validation, None, settle_choices(quick, training), {}
        )
        selector, test = embedder.selector, with_label(splits.test, label)
        return cls(
            embedder,
            selector.for_training(training).at_most(_TRAINING_WINDOWS, keeping=label),
            selector.as_trunks_read(test).at_most(max(_TEST_WINDOWS // folds, 100), keeping=label),
        )
