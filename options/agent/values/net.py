"""`ValueNet`: the model that plays by the action values of a `QNet`, and saves and loads it."""

from typing import Any

import numpy as np

from options.agent.values.features import Encoder
from options.agent.values.q_net import QNet
from options.approximators.base import ActionChoice, OptionModel
from options.approximators.modules import weights_of
from rollouts.edges import ACTION
from rollouts.settings import StoredConstant
from rollouts.storage.keys import restored, stored
from rollouts.storage.stages import nest, unnest

TEMPERATURE = StoredConstant("values.temperature", 0.001)
"""Temperature of the softmax that turns a trained net's values into probabilities."""
PLAY_EPSILON = StoredConstant("values.play_epsilon", 0.002)
"""The chance that a trained net takes a random action, so that it cannot loop for ever."""


class ValueNet(OptionModel):
    """Chooses among the game's own actions, so that an action which moves nothing is available."""

    form = "value-net"
    through = ACTION
    draws = True

    def setup(self, num_inputs: int, encoder: Encoder, net: QNet) -> None:
        """The `net` has one head, for the edge's own reward."""
        self.num_inputs, self.encoder, self.net = num_inputs, encoder, net

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        return self._nearly_greedy(self.net.predict(self.encoder(states))[:, 0].astype(float))

    def _nearly_greedy(self, values: np.ndarray) -> ActionChoice:
        """The choice for (N, actions) values: the best action, but for a small chance of any."""
        choice = ActionChoice.from_costs(-values[None], self.settings.constant(TEMPERATURE))
        epsilon = self.settings.constant(PLAY_EPSILON)
        return ActionChoice((1 - epsilon) * choice.probs + epsilon / values.shape[1], choice.values)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = nest({"encoder": stored(self.encoder), "net": weights_of(self.net)})
        return {"num_inputs": self.num_inputs}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        encoder = restored(Encoder, unnest(arrays, "encoder"))
        self.setup(content["num_inputs"], encoder, QNet.from_arrays(unnest(arrays, "net")))
