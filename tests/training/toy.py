"""A small regression, with batch norm and dropout, to test the loop on."""

import numpy as np
import torch
from torch import nn

from eegloom.training.loop import Job, train
from eegloom.training.settings import RuntimeSettings, TrainingSettings
from eegloom.training.task import Hook, Task


class Toy(Task):
    batches_per_pass = 5

    def __init__(self, poisoned=None, scores=None, noisy=True):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.last = nn.Linear(3, 8), nn.Linear(8, 1)
        self.middle = nn.Sequential(*([nn.BatchNorm1d(8), nn.Dropout(0.1)] if noisy else []))
        self.poisoned, self.scores = poisoned, scores and iter(scores)

    def batch(self, index):
        inputs = torch.randn(16, 3, generator=torch.Generator().manual_seed(index))
        return {"inputs": inputs * (torch.nan if index == self.poisoned else 1)}

    def forward(self, batch):
        predicted = self.last(self.middle(self.first(batch["inputs"]))).float()
        error = predicted[:, 0] - batch["inputs"].sum(1)
        return {"loss": error.square().mean(), "bias": error.mean()}

    def validate(self):
        losses = torch.stack([self(self.batch(index))["loss"] for index in (997, 998, 999)])
        return {"score": next(self.scores) if self.scores else losses[-1].item()}, losses

    def validation_labels(self):
        return {"dataset": np.array(list("aab")), "subject": np.array(list("123"))}

    def parts(self):
        return {"first": self.first, "last": self.last}


class Spy(Hook):
    def __init__(self):
        self.calls, self.logged, self.weights = [], [], {}

    def after_step(self, task, state):
        self.calls.append(("step", state.step))
        self.weights[state.step] = {k: v.clone() for k, v in task.state_dict().items()}

    def after_log(self, task, state, metrics):
        self.calls.append(("log", state.step))
        self.logged.append(metrics)

    def after_validation(self, task, state, metrics):
        self.calls.append(("validation", state.step))


def fit(task, folder, *hooks, checkpoint_every_s=1e9, device="cpu", **settings):
    settings.setdefault("precision", "float32")
    runtime = RuntimeSettings(device=device, checkpoint_every_s=checkpoint_every_s)
    return train(task, TrainingSettings(**settings), Job(folder, 0, runtime, hooks))


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)
