"""Models that are one network: a scaler, a body that says the form, and a linear head."""

import copy
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from options.approximators import bodies
from options.approximators.base import ActionChoice, OptionModel, required_goals, softmax
from options.approximators.layout import INSTANCE_WIDTHS, Layout, Scaler
from options.approximators.modules import load_weights, seeded, weights_of
from options.approximators.numpy_forward import NumpyForward
from options.settings import NetworkSettings
from rollouts.errors import UsageError
from rollouts.storage.keys import array, key, restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.plugins import plugin_name

Output = Literal["logits", "values", "position"]


@dataclass(frozen=True)
class Steering:
    """Turns two outputs from -1 to 1 into a position near the controlled object."""

    columns: np.ndarray = array("columns")
    """The state's two columns that hold the controlled object's position."""
    velocities: np.ndarray = array("drives")
    """The (options, 2) velocity that each option below gives the object, in pixels a step."""
    LOOK_AHEAD: ClassVar[int] = 2
    """An output of 1 is as far as the object moves in this many steps."""

    def offsets(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.LOOK_AHEAD * np.abs(self.velocities).max(axis=0)

    def positions(self, states: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return states[..., self.columns] + self.offsets(outputs)


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a network of a given form."""

    layout: Layout = key("layout", read=partial(restored, Layout))
    output: Output = key("output")
    num_actions: int = key("num_actions")
    width: int = key("width", 64)
    """Units in a hidden layer."""
    depth: int = key("depth", 2)
    """Hidden layers of the form "basic"."""
    draws: bool = key("draws", False)


class OptionNet(nn.Module):
    """The head has a block of weights that all options share, and one for each option."""

    def __init__(self, body: nn.Module, layout: Layout, options: int, outputs: int) -> None:
        super().__init__()
        self.scaler, self.body, self.options = Scaler(layout), body, options
        self.features = body(torch.zeros(1, layout.pixels + layout.columns)).shape[1] + 1
        self.head = nn.Linear((1 + options) * self.features, outputs)
        for weights in self.head.parameters():
            nn.init.zeros_(weights)
        self._recordings: dict[int, NumpyForward] = {}

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """The (options, N, outputs) outputs for (N, inputs)."""
        features = functional.pad(self.body(self.scaler(inputs)), (0, 1), value=1.0)
        blocks = functional.linear(features, self.head.weight.view(-1, self.features))
        blocks = blocks.view(len(inputs), -1, 1 + self.options).permute(2, 0, 1)
        return blocks[0] + self.head.bias + blocks[1:]

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """`forward` on an array. Only a perceptron is recorded: a user's body may branch."""
        if len(inputs) > 1 or type(self.body) is not bodies.Perceptron:
            with torch.inference_mode():
                return np.asarray(self(torch.tensor(inputs)).numpy())
        address = self.head.weight.data_ptr()  # `set_parameters` moves the weights in memory
        if address not in self._recordings:
            self._recordings = {address: NumpyForward()}
        return self._recordings[address](self, inputs)


class NetworkModel(OptionModel):
    """A model that any gradient or population learner can train. A subclass gives its `body`."""

    step_size: ClassVar[float] = 1.0
    """A learner's learning rate is multiplied by this."""
    net: OptionNet
    steering: Steering | None = None
    progress: dict[str, np.ndarray]
    """What the model's learner needs to go on from here, such as an optimiser's moments."""

    def __init_subclass__(cls) -> None:
        if "form" not in vars(cls):
            cls.form = plugin_name(cls)

    @abstractmethod
    def body(self, layout: Layout, width: int) -> nn.Module:
        """A module from (N, layout.pixels + layout.columns) scaled inputs to (N, features)."""

    def setup(self, blueprint: Blueprint, seed: int = 0, steering: Steering | None = None) -> None:
        self.blueprint, self.steering, self.progress = blueprint, steering, {}
        self.draws = blueprint.draws
        layout = blueprint.layout
        self.num_inputs = sum(layout.lengths[:-1] if layout.has_goal else layout.lengths)
        self.steers = steering is not None
        with seeded(seed):
            body = self.body(layout, blueprint.width)
            outputs = 2 if steering else blueprint.num_actions
            self.net = OptionNet(body, layout, self.num_options, outputs)

    def inputs(self, states: np.ndarray, parameters: np.ndarray | None) -> np.ndarray:
        """Turn (N, D) states and (N, 2) goals into what `net` reads."""
        if not self.blueprint.layout.has_goal:
            self._refuse(parameters)
            return self.blueprint.layout.inputs(states)
        return self.blueprint.layout.inputs(np.hstack([states, required_goals(parameters)]))

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        choice = self.choose_for(self.inputs(states, parameters))
        if self.steering and choice.positions is not None:
            return replace(choice, positions=states[:, self.steering.columns] + choice.positions)
        return choice

    def choose_for(self, inputs: np.ndarray) -> ActionChoice:
        """`choose`, for ready `inputs`. Positions are then relative to the controlled object."""
        outputs = self.net.predict(inputs).astype(float)
        if self.steering:  # the probabilities say which option below leads most nearly there
            offsets, velocities = self.steering.offsets(np.tanh(outputs)), self.steering.velocities
            gaps = (
                np.linalg.norm(offsets[:, :, None] - velocities, axis=3) / np.abs(velocities).max()
            )
            return ActionChoice(softmax(-10 * gaps), positions=offsets)
        if self.blueprint.output == "values":
            return ActionChoice.from_costs(
                -outputs, self.settings[NetworkSettings].value_temperature
            )
        return ActionChoice(softmax(outputs))

    def get_parameters(self) -> np.ndarray:
        """All weights as one vector."""
        return nn.utils.parameters_to_vector(self.net.parameters()).detach().numpy()

    def set_parameters(self, vector: np.ndarray) -> None:
        values = torch.tensor(vector, dtype=torch.float32)
        nn.utils.vector_to_parameters(values, self.net.parameters())

    def with_parameters(self, vector: np.ndarray) -> "NetworkModel":
        """A copy with other weights, and without the learner's `progress`."""
        other = copy.copy(self)
        other.net, other.progress = copy.deepcopy(self.net), {}
        other.set_parameters(vector)
        return other

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        weights = weights_of(self.net)
        steering = stored(self.steering) if self.steering else {}
        arrays = nest({"net": weights, "steering": steering, "progress": self.progress})
        return stored(self.blueprint), arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        steering, weights = unnest(arrays, "steering"), unnest(arrays, "net")
        self.setup(
            restored(Blueprint, content),
            steering=restored(Steering, steering) if steering else None,
        )
        load_weights(self.net, weights)
        self.progress = unnest(arrays, "progress")


class BasicModel(NetworkModel):
    form = "basic"

    def body(self, layout: Layout, width: int) -> nn.Module:
        return bodies.Perceptron(layout.columns, width, self.blueprint.depth)


class LinearModel(NetworkModel):
    form = "linear"
    step_size = 8.0

    def body(self, layout: Layout, width: int) -> nn.Module:
        return nn.Identity()


class FourierModel(NetworkModel):
    form = "fourier"
    step_size = 5.0

    def body(self, layout: Layout, width: int) -> nn.Module:
        return bodies.FourierBasis(layout.columns)


class TabularModel(NetworkModel):
    form = "tabular"
    step_size = 10.0

    def body(self, layout: Layout, width: int) -> nn.Module:
        return bodies.Cells(layout.columns)


class ImageModel(NetworkModel):
    form = "image"
    step_size = 0.5

    def body(self, layout: Layout, width: int) -> nn.Module:
        return bodies.Convolutions(layout, width)


class PopulationModel(NetworkModel):
    """A net with few enough weights for evolution. It plays as the population's mean member."""

    form = "population"
    step_size = 8.0

    def body(self, layout: Layout, width: int) -> nn.Module:
        return bodies.Squashed()


class AttentionModel(NetworkModel):
    form = "attention"

    def body(self, layout: Layout, width: int) -> nn.Module:
        return bodies.ObjectAttention(layout, width // 2)

    def for_parts(self, resp: np.ndarray) -> OptionModel:
        """A model with these weights, for states whose groups have other numbers of instances."""
        layout = self.blueprint.layout
        lengths = (*resp.tolist(), 2) if layout.has_goal else tuple(resp.tolist())
        if lengths == layout.lengths or len(lengths) != len(layout.lengths):
            return self
        for length, (form, usual, each) in zip(lengths, layout.parts, strict=True):
            if not length or length % each or (length != usual and form not in INSTANCE_WIDTHS):
                raise UsageError(f'A part of the form "{form}" cannot have {length} columns.')
        other = copy.copy(self)
        blueprint = replace(self.blueprint, layout=replace(layout, lengths=lengths))
        other.setup(blueprint, steering=self.steering)
        other.net.load_state_dict(self.net.state_dict())
        return other


networks: dict[str, type[NetworkModel]] = {
    model.form: model
    for model in (
        BasicModel,
        LinearModel,
        FourierModel,
        TabularModel,
        AttentionModel,
        ImageModel,
        PopulationModel,
    )
}
