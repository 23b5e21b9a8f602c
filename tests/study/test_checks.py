import pytest

from eegloom import EegloomError
from eegloom.recordings.listing.manifest import Row
from eegloom.study.checks import check_later_stages
from eegloom.study.params import read_params
from tests.support import ROOT


def test_a_column_that_only_excluded_recordings_have_is_unknown():
    settings = read_params(ROOT / "params.yaml")
    evaluation = settings.evaluation.model_copy(update={"groups": ["site"]})
    settings = settings.model_copy(update={"evaluation": evaluation})
    plain = Row(path="a.edf", subject="1", labels={"state": "rest"})
    with_site = Row(path="b.edf", subject="2", labels={"site": "north"})
    check_later_stages([plain, with_site], settings)
    with pytest.raises(EegloomError, match=r"evaluation\.groups.*site"):
        check_later_stages([plain, with_site.model_copy(update={"exclude": True})], settings)
