"""A recorded forward pass gives what the module gives, whatever its layers."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from options import models
from options.agent.values.features import INSTANCE_FEATURES
from options.agent.values.q_net import QNet, duelling_mix
from options.approximators import numpy_forward
from options.approximators.layout import Layout
from options.approximators.modules import seeded
from options.approximators.network import Blueprint
from options.approximators.numpy_forward import NumpyForward
from options.approximators.regressor import Regressor


class Unusual(nn.Module):
    """Layers that have no NumPy form: in place, with several results, and with other arguments."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6), nn.SiLU(inplace=True))

    def forward(self, x):
        first, second = self.layers(x).chunk(2, dim=1)
        total = torch.zeros(len(x), 3)
        total += first.add(second, alpha=2)
        return 1 - total.max(dim=1).values + x.sum(dim=1, keepdim=True).T


NETS = {
    "values": (
        lambda: QNet(7, 16, 16, duelling_mix(np.eye(2)), heads=3),
        [(1, 5, INSTANCE_FEATURES), (1, 7)],
    ),
    "regressor": (lambda: Regressor(3, 4, 8, 2), [(9, 4)]),
    "unusual": (Unusual, [(2, 4)]),
}


@pytest.mark.parametrize("name", NETS)
def test_a_recording_follows_new_inputs_and_weights_and_a_copy_follows_its_own(name, monkeypatch):
    if name != "unusual":  # the nets that act at every step must not need torch
        monkeypatch.setattr(numpy_forward, "_in_torch", None)
    build, shapes = NETS[name]
    with seeded(0), torch.no_grad():
        net, forward, results = build(), NumpyForward(), []
        for turn in range(8):
            if turn == 4:
                net, forward = copy.deepcopy((net, forward))
            for weights in net.parameters():
                weights.normal_(std=0.3)
            inputs = [torch.randn(shape) for shape in shapes]
            results.append((forward(net, *(x.numpy() for x in inputs)), net(*inputs)))
    for given, expected in results:
        np.testing.assert_allclose(given, expected, atol=1e-4)


def test_one_state_gives_what_a_batch_gives_even_as_the_weights_are_replaced():
    model, rng = models["basic"](3), np.random.default_rng(0)
    model.setup(Blueprint(Layout(("vel", "multifull"), (2, 6), (8, 8, 1)), "values", 4, depth=3))
    states = rng.normal(0, 9, (5, 8)).astype(np.float32)
    for _ in range(2):
        model.set_parameters(rng.normal(0, 0.2, model.get_parameters().shape))
        for seen in (states, states / 9):
            model.net.scaler.fit(seen)
            alone = [model.choose(state[None], None).values[:, 0] for state in states]
            together = model.choose(states, None).values
            np.testing.assert_allclose(np.stack(alone, axis=1), together, atol=1e-4)
