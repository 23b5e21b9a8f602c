"""eegloom as users install it: from a wheel, or from a git URL."""

import shutil
import sysconfig
import venv

import pytest

from eegloom.core.digest import digest
from tests.support import ROOT, TINY, run, set_flags

OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def study_made_by(package, checkout, cohort, home):
    """Returns the study, and the Python that has the package."""
    # The new environment borrows this one's libraries, but not its editable eegloom.
    venv.create(home / "env", symlinks=True)
    (site,) = (home / "env").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = home / "env/bin/python"
    run(home, "pip", "install", "--ignore-installed", package, *OFFLINE, python=python)
    shutil.rmtree(checkout)
    assert digest(site / "eegloom/pipeline/stages", "*.py") == digest(ROOT / "stages", "*.py")
    run(home, home / "env/bin/eegloom", "init", "study", "--data", cohort, *set_flags(TINY))
    return home / "study", python


@pytest.mark.usefixtures("offline")
def test_a_wheel_makes_a_study_that_gives_the_librarys_model(
    checkout, cohort, model_folder, tmp_path
):
    run(tmp_path, "pip", "wheel", checkout, *OFFLINE)
    study, python = study_made_by(*tmp_path.glob("*.whl"), checkout, cohort, tmp_path)
    run(study, "dvc", "repro", python=python)
    assert digest(study / "outputs/model") == digest(model_folder)


def test_a_git_url_makes_a_study_that_runs(checkout, cohort, tmp_path):
    study, python = study_made_by(f"git+{checkout.as_uri()}", checkout, cohort, tmp_path)
    assert "Preprocessed 40 recordings" in run(study, "dvc", "repro", "preprocess", python=python)
