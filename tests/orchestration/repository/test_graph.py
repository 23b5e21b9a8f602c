from contextlib import chdir

import pytest

from eegloom.orchestration.repository.graph import read_graph
from tests.support import set_params


@pytest.mark.parametrize(
    ("device", "evaluation_device", "pool"),
    [("cuda", "cpu", "cpu"), ("cuda", "auto", "gpu"), ("cpu", "auto", "cpu")],
)
def test_the_audit_and_validation_go_to_a_gpu_worker_only_if_they_want_a_card(
    checkout, device, evaluation_device, pool
):
    devices = f"runtime.device={device}", f"runtime.evaluation_device={evaluation_device}"
    set_params(checkout, *devices)
    with chdir(checkout):
        pools = {name: node.pool for name, node in read_graph().items()}
    assert pools["audit_codebook"] == pools["validate"] == f"eegloom-{pool}"
    assert pools["preprocess"] == "eegloom-cpu"


@pytest.mark.parametrize(("steps", "pool"), [(0, "eegloom-cpu"), (5, "eegloom-gpu")])
def test_pretraining_waits_for_a_gpu_worker_only_if_it_takes_steps(checkout, steps, pool):
    set_params(checkout, f"tokenizer.steps={steps}", f"encoder.steps={steps}")
    with chdir(checkout):
        graph = read_graph()
    assert graph["pretrain_tokenizer"].pool == graph["pretrain_encoder"].pool == pool
