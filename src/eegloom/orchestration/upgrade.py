"""Upgrading a study to the installed eegloom. Its data, split and registry are left as they are."""

from pathlib import Path

from eegloom.core.errors import EegloomError
from eegloom.orchestration.git import commit, git
from eegloom.study.from_file import FROM_FILE
from eegloom.study.params import PARAMS, complete_params, read_params
from eegloom.study.pipeline import PIPELINE_FILES, write_pipeline


def upgrade_study(study: Path) -> None:
    """Replace the pipeline's files, add new settings to params.yaml, and commit both."""
    read_params(study / PARAMS)
    if not (study / "pins").is_dir():
        raise EegloomError(f"{study.resolve()} has no pins/, so `eegloom init` did not make it.")
    edited = git(study, "status", "--porcelain", "--", *PIPELINE_FILES)
    if edited:
        raise EegloomError(f"Upgrading would overwrite these changes. Commit them first:\n{edited}")
    # Changes that the user has not committed yet stay out of the upgrade's commit.
    unedited = [
        name
        for name in (PARAMS, FROM_FILE, "prefect.yaml")
        if not git(study, "status", "--porcelain", "--", name)
    ]
    complete_params(study / PARAMS)
    write_pipeline(study)
    commit(study, "Upgrade to the installed eegloom", *PIPELINE_FILES, *unedited)
