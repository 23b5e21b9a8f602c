import re
import shutil

from tests.support import STAGES, run


def test_the_flow_runs_with_no_server_and_shows_cached_stages(plain, tmp_path):
    copy = shutil.copytree(plain, tmp_path / "lab", ignore=shutil.ignore_patterns("mlflow.db"))
    said = run(copy, "eegloom", "flow", "--set", "embedder.steps=4", PREFECT_HOME=str(tmp_path))
    states = re.findall(r"Task run '(\w+)' - Finished in state (\w+)", said)
    assert states == list(zip(STAGES, ["Cached"] * 4 + ["Completed"] * 2, strict=True))
    assert "Task run 'validate' - Running stage 'validate'" in said
    changes = run(copy, "git", "diff", "--unified=0", "params.yaml").splitlines()
    assert changes[5:] == ["-  steps: 100", "+  steps: 4"]
