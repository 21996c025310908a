"""Joining a Stable-Baselines3 algorithm to a `NetworkModel`. Importing this takes seconds."""

import copy
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import TRPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn import functional

from options.approximators.base import ActionChoice
from options.approximators.network import OptionNet
from options.learners import settings
from options.learners.sb3.replay import EveryOptionBuffer
from options.settings import NetworkSettings
from options.training.task import EdgeTask
from options.training.wrappers import WithEveryReward
from rollouts.settings import Section
from rollouts.storage.stages import nest, unnest

CRITIC_LAYERS = (64,)
"""The widths of a critic's hidden layers above the body."""
ACTION_NOISE = 0.6
"""Standard deviation of the exploration noise of ddpg and td3, whose actions span -1 to 1."""
ACTOR_RATE = 0.1
"""The learning rate of the actor of ddpg, td3 and sac, as a share of the critic's."""
ACTOR_DELAY = 100
"""Updates of the critic of ddpg, td3 and sac before the actor begins to learn."""


class OptionFeatures(BaseFeaturesExtractor):
    """The body's features, once in the shared block and once in the running option's.

    A linear layer on these is the head of an `OptionNet`. All copies share the one scaler.
    """

    def __init__(self, observation_space: gym.Space, net: OptionNet) -> None:
        super().__init__(observation_space, net.head.in_features)
        self.scaler, self.body, self._options = net.scaler, copy.deepcopy(net.body), net.options

    def forward(self, observations: torch.Tensor | dict[str, torch.Tensor]) -> torch.Tensor:
        if isinstance(observations, dict):
            observations = torch.cat([observations["observation"], observations["desired_goal"]], 1)
        blocks = functional.pad(observations[:, : self._options], (1, 0), value=1.0)
        features = self.body(self.scaler(observations[:, self._options :]))
        with_bias = functional.pad(features, (0, 1), value=1.0)
        return (blocks[:, :, None] * with_bias[:, None]).flatten(1)


class BehavingDQN(DQN):
    """DQN that explores with any behaviour policy."""

    behave: Callable[[ActionChoice], np.ndarray]
    temperature: float

    def predict(self, observation: Any, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        with torch.inference_mode():
            values = self.q_net(self.policy.obs_to_tensor(observation)[0]).numpy()
        return self.behave(ActionChoice.from_costs(-values[None], self.temperature))[0], None


_REPLAY = {"batch_size": 64, "train_freq": 4, "learning_starts": 400}
_GAE = {"gae_lambda": 0.8}
ALGORITHMS: dict[str, tuple[Callable[..., Any], type[Section], dict[str, Any]]] = {
    "dqn": (BehavingDQN, settings.DqnSettings, {"train_freq": 4, "learning_starts": 100}),
    "ppo": (PPO, settings.PpoSettings, _GAE | {"batch_size": 125, "n_epochs": 5}),
    "a2c": (A2C, settings.A2cSettings, _GAE | {"n_steps": 25, "normalize_advantage": True}),
    "trpo": (TRPO, settings.TrpoSettings, _GAE | {"n_steps": 250, "batch_size": 250}),
    "ddpg": (DDPG, settings.DdpgSettings, _REPLAY),
    "td3": (TD3, settings.Td3Settings, _REPLAY),
    "sac": (SAC, settings.SacSettings, _REPLAY | {"ent_coef": "auto_0.02"}),
}
"""For each learner: the library's class, its settings, and its other arguments."""


class _EachStep(BaseCallback):
    def __init__(self, go_on: Callable[[], bool], after_rollout: Callable[[Any], None]) -> None:
        super().__init__()
        self._go_on, self._after_rollout = go_on, after_rollout

    def _on_step(self) -> bool:
        return self._go_on()

    def _on_rollout_end(self) -> None:
        self._after_rollout(self)


class Agent:
    """A Stable-Baselines3 algorithm whose acting network is `task.network`.

    Training resumes from that model's `progress`, and takes at most `steps` steps. `changes`
    override the algorithm's arguments.
    """

    def __init__(self, name: str, task: EdgeTask, env: gym.Env, steps: int, **changes: Any) -> None:
        self._task, self.model = task, task.network
        config = task.settings[settings.GradientSettings]
        of_kind = task.settings[task.edge.kind.section]
        algorithm, section, fixed = ALGORITHMS[name]
        arguments = fixed | asdict(task.settings[section]) | {"gamma": of_kind.discount} | changes
        arguments["learning_rate"] *= self.model.step_size
        critic = list(CRITIC_LAYERS)
        policy: dict[str, Any] = {
            "features_extractor_class": OptionFeatures,
            "features_extractor_kwargs": {"net": self.model.net},
            "net_arch": [] if name == "dqn" else {"pi": [], "vf": critic, "qf": critic},
        }
        if self.model.blueprint.output == "logits":
            policy |= {"ortho_init": False, "share_features_extractor": False}
        else:
            size = config.buffer_megabytes * 1e6 / 8 / gym.spaces.flatdim(env.observation_space)
            arguments["buffer_size"] = max(min(int(size), steps), 1000)
        if name in ("ddpg", "td3"):
            arguments["action_noise"] = NormalActionNoise(np.zeros(2), np.full(2, ACTION_NOISE))
        if hindsight := isinstance(env.observation_space, gym.spaces.Dict):
            arguments |= {
                "replay_buffer_class": HerReplayBuffer,
                "replay_buffer_kwargs": {
                    "goal_selection_strategy": "final",
                    "copy_info_dict": True,
                },
                "n_steps": 1,
                "learning_starts": of_kind.timeout + 1,  # HER samples only ended episodes
            }
        if isinstance(env, WithEveryReward):
            options = self.model.num_options
            returns = {"n_steps": arguments["n_steps"], "gamma": arguments["gamma"]}
            arguments |= {
                "replay_buffer_class": EveryOptionBuffer,
                "replay_buffer_kwargs": returns
                | {"options": options, "end_share": config.end_share, "rng": task.rng},
                "buffer_size": max(min(int(size), steps * options), 1000),
                "n_steps": 1,  # the buffer sums the returns
                "gradient_steps": options,
                "batch_size": arguments["batch_size"] * options,
            }
        self.algorithm = algorithm(
            "MultiInputPolicy" if hindsight else "MlpPolicy",
            env,
            policy_kwargs=policy,
            seed=int(task.rng.integers(1 << 31)),
            device="cpu",
            **arguments,
        )
        self.algorithm.set_logger(Logger(None, []))
        self.algorithm.temperature = task.settings[NetworkSettings].value_temperature
        self._resume()
        if self.model.steers:  # the library would set one learning rate for actor and critic
            self.algorithm._update_learning_rate = self._pace_actor

    def learn(
        self, steps: int, store: Callable[[], None], after_rollout: Callable[[Any], None]
    ) -> None:
        """Take exactly `steps` steps. `store` is called before each checkpoint and at the end, and
        `after_rollout` before each update."""

        def go_on() -> bool:
            taken = self.algorithm.num_timesteps
            if taken % self._task.settings[NetworkSettings].checkpoint_steps == 0:
                store()
                self._task.checkpoint(self._task.edge.trained_options)
            return bool(whole_rollouts or taken < steps)

        algorithm, callback = self.algorithm, _EachStep(go_on, after_rollout)
        whole_rollouts = isinstance(algorithm, OnPolicyAlgorithm) and steps > 1
        if whole_rollouts:  # a partial rollout gets no update, so the last one is made longer
            if first := max(steps // algorithm.n_steps - 1, 0) * algorithm.n_steps:
                algorithm.learn(first, callback)
            algorithm.n_steps = algorithm.rollout_buffer.buffer_size = steps - first
            algorithm.learn(steps - first, callback, reset_num_timesteps=not first)
        elif steps:
            algorithm.learn(steps, callback)
        store()

    def vector(self) -> np.ndarray:
        """Return the acting network's weights, in the order of `NetworkModel.get_parameters`."""
        body, head = self._acting()
        weights = [*body.parameters(), *head.parameters()]
        return nn.utils.parameters_to_vector(weights).detach().numpy()

    def store(self) -> None:
        """Bring the model up to date: its weights, and in `progress` critics and optimisers."""
        self.model.set_parameters(self.vector())
        groups = {"policy": self.algorithm.policy.state_dict()}
        for name, optimizer in self._optimizers().items():
            moments = optimizer.state_dict()["state"]
            groups |= {f"{name}.{index}": tensors for index, tensors in moments.items()}
        if (temperature := getattr(self.algorithm, "log_ent_coef", None)) is not None:
            groups["entropy"] = {"log_ent_coef": temperature}
        arrays = {
            group: {key: tensor.detach().numpy().copy() for key, tensor in tensors.items()}
            for group, tensors in groups.items()
        }
        self.model.progress |= nest(arrays)

    def _pace_actor(self, optimizers: object) -> None:
        """Delay and slow the actor, which an untrained critic would drive into saturation."""
        pace = ACTOR_RATE if self.algorithm._n_updates >= ACTOR_DELAY else 0
        actor = self.algorithm.policy.actor.optimizer
        actor.param_groups[0]["lr"] = pace * self.algorithm.learning_rate

    def _resume(self) -> None:
        """Restore critics and optimisers from `progress`. Without it, they start afresh."""
        stored: Any = {name: torch.tensor(array) for name, array in self.model.progress.items()}
        if not unnest(stored, "policy"):
            self._acting()[1].load_state_dict(self.model.net.head.state_dict())
            for name in ("q_net", "actor"):
                if target := getattr(self.algorithm, f"{name}_target", None):
                    target.load_state_dict(getattr(self.algorithm, name).state_dict())
            return
        self.algorithm.policy.load_state_dict(unnest(stored, "policy"))
        for name, optimizer in self._optimizers().items():
            state = optimizer.state_dict()
            moments = {i: unnest(stored, f"{name}.{i}") for i in state["param_groups"][0]["params"]}
            optimizer.load_state_dict(state | {"state": {i: m for i, m in moments.items() if m}})
        if "entropy.log_ent_coef" in stored:
            self.algorithm.log_ent_coef.data.copy_(stored["entropy.log_ent_coef"])

    def _acting(self) -> tuple[nn.Module, nn.Module]:
        """The body and the head that choose actions."""
        policy = self.algorithm.policy
        if self.model.blueprint.output == "logits":
            return policy.pi_features_extractor.body, policy.action_net
        net = policy.actor if self.model.steers else policy.q_net
        layers = (net.mu if self.model.steers else net.q_net).modules()
        return net.features_extractor.body, next(m for m in layers if isinstance(m, nn.Linear))

    def _optimizers(self) -> dict[str, torch.optim.Optimizer]:
        policy = self.algorithm.policy
        if not self.model.steers:
            return {"optimizer": policy.optimizer}
        return {
            "actor_optimizer": policy.actor.optimizer,
            "critic_optimizer": policy.critic.optimizer,
        }
