import re
import sys

from tests.support import ROOT, run


def test_the_gpu_benchmark_passes_its_checks_with_what_a_bare_host_has():
    absent = ["dvc", "prefect", "mlflow", "mne", "matplotlib", "pyarrow", "edfio", "timescoring"]
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); "
        "runpy.run_module('benchmarks.gpu', run_name='__main__')"
    )
    said = run(ROOT, sys.executable, "-c", program, "--device", "cpu", "--small", "--steps", 3)
    assert len(re.findall(r"patches a second.*\n.*stock step.*\n.*outside the model", said)) == 4
    assert said.count("ok: steps taken after resuming") == 4
