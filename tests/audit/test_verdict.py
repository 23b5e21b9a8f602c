import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.audit.settings import AuditSettings
from eegloom.audit.verdict import judge
from eegloom.core.provenance import Provenance


def verdict(tokens):
    return judge(np.bincount(tokens, minlength=1024), AuditSettings(), Provenance())


@pytest.mark.parametrize("patches", [100, 50_000])
def test_a_healthy_codebook_passes_however_few_the_patches(patches):
    assert not verdict(np.random.default_rng(1).integers(1024, size=patches)).collapsed


def test_a_codebook_fails_if_one_code_takes_most_patches():
    assert (
        verdict(np.append(np.arange(1024), np.zeros(9000, int))).reasons[0].startswith("Perplexity")
    )


def test_a_collapsed_codebook_is_refused_with_advice_unless_allowed(caplog):
    collapsed = verdict(np.arange(5000) % 10)
    with pytest.raises(
        EegloomError, match=r"(?s)Codes used: 10.*tokenizer\.steps.*allow_collapsed"
    ):
        collapsed.enforce(allow_collapsed=False)
    collapsed.enforce(allow_collapsed=True)
    assert "collapsed" in caplog.text


@pytest.mark.parametrize("allowed", [False, True])
def test_a_collapsed_codebook_stops_only_a_trunk_that_nobody_asked_for_by_name(allowed, caplog):
    collapsed = verdict(np.arange(5000) % 10)
    assert collapsed.permits_trunk(is_required=False, allow_collapsed=allowed) == allowed
    assert ("does without the tokenizer trunk" in caplog.text) != allowed
