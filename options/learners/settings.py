"""The settings of each learner. Those of Stable-Baselines3's have that library's names."""

from dataclasses import dataclass

import torch

from rollouts.settings import Section, count, number, positive, share

QUICKEST_PRECISION = 16 if torch.cpu.get_capabilities().get("avx512_bf16") else 32
"""bfloat16 is much quicker than float32 on a processor that has it, and slower on any other."""


@dataclass(frozen=True)
class GradientSettings(Section):
    """What the learners from Stable-Baselines3 share."""

    section = "gradient"
    epsilon_steps: int = count(1000, "Steps over which the epsilon of dqn falls from 1.")
    buffer_megabytes: float = positive(400.0, "The most memory for a replay buffer.")
    end_share: float = share(0.3, "With hindsight over modes, of a batch, from episodes' ends.")
    end_steps: float = number(5.0, "The mean length of those ends.", least=1)
    critic_hidden: tuple[int, ...] = number((64,), "A critic's layers above the body.", least=1)
    action_noise: float = number(0.6, "The deviation of the exploration noise of ddpg and td3.")
    actor_rate: float = number(
        0.1, "An actor that steers learns at this share of its critic's rate."
    )
    actor_delay: int = number(100, "Updates of the critic before it begins to.")
    sac_entropy: float = positive(0.02, "The entropy coefficient with which sac starts.")


@dataclass(frozen=True)
class _Replay(Section):
    learning_rate: float = positive(3e-3, "Of Adam.", most=1)
    batch_size: int = count(64, "Samples an update.")
    train_freq: int = count(4, "Steps between two updates.")
    learning_starts: int = count(400, "Steps before the first.")


@dataclass(frozen=True)
class DqnSettings(_Replay):
    """The learner dqn, also within erl."""

    section = "dqn"
    learning_rate: float = positive(1e-3, "Of Adam.", most=1)
    learning_starts: int = count(100, "Steps before the first.")
    n_steps: int = count(3, "Steps in a return.")
    target_update_interval: int = count(200, "Steps between two copies to the target net.")


@dataclass(frozen=True)
class DdpgSettings(_Replay):
    """The learner ddpg."""

    section = "ddpg"
    tau: float = share(0.02, "The rate at which the target nets follow.")


@dataclass(frozen=True)
class Td3Settings(DdpgSettings):
    """The learner td3."""

    section = "td3"


@dataclass(frozen=True)
class SacSettings(DdpgSettings):
    """The learner sac."""

    section = "sac"


@dataclass(frozen=True)
class _OnPolicy(Section):
    n_steps: int = number(250, "Steps in a rollout.", least=2)
    gae_lambda: float = share(0.8, "Of the advantage estimate.")


@dataclass(frozen=True)
class PpoSettings(_OnPolicy):
    """The learner ppo, also within gail and dril."""

    section = "ppo"
    learning_rate: float = positive(2e-3, "Of Adam.", most=1)
    batch_size: int = number(125, "Samples an update.", least=2)
    n_epochs: int = count(5, "Passes over each rollout.")
    ent_coef: float = number(0.01, "The weight of the entropy bonus.")


@dataclass(frozen=True)
class A2cSettings(_OnPolicy):
    """The learner a2c."""

    section = "a2c"
    n_steps: int = number(25, "Steps in a rollout.", least=2)
    learning_rate: float = positive(1e-3, "Of RMSprop.", most=1)
    ent_coef: float = number(0.02, "The weight of the entropy bonus.")


@dataclass(frozen=True)
class TrpoSettings(_OnPolicy):
    """The learner trpo."""

    section = "trpo"
    learning_rate: float = positive(3e-3, "Of the critic's Adam.", most=1)
    batch_size: int = number(250, "Samples in an update of the critic.", least=2)
    target_kl: float = positive(0.02, "The size of the trust region.")


@dataclass(frozen=True)
class PopulationSettings(Section):
    """The learners cmaes and erl. What holds for erl holds for merl."""

    section = "population"
    pairs: int = number(4, "Half the number of members.", least=2)
    member_steps: int = count(120, "Steps of a new game that each plays in a generation.")
    first_sigma: float = positive(3.0, "cmaes: the first spread of the weights.")
    option_scale: float = positive(0.05, "cmaes: the same for an option's own weights, as a share.")
    bias_scale: float = positive(0.35, "cmaes: the same for the biases.")
    max_covaried: int = number(300, "cmaes: with more weights, only their variances are adapted.")
    first_spread: float = number(0.02, "erl: the first spread of the members' weights.")
    first_epsilon: float = share(0.5, "erl: the chance of a random action in the first generation.")
    elites: int = count(2, "erl: the best members, which stay as they are.")
    mutation: float = number(0.1, "erl: the share by which a child's weights differ.")
    join_every: int = count(2, "erl: generations after which the gradient learner joins them.")

    @property
    def members(self) -> int:
        return 2 * self.pairs

    @property
    def generation_steps(self) -> int:
        """An interruption may lose so many."""
        return self.members * self.member_steps


@dataclass(frozen=True)
class MaddpgSettings(_Replay):
    """The learner maddpg."""

    section = "maddpg"
    learning_rate: float = positive(2e-3, "Of the critics' Adam.", most=1)
    actor_rate: float = positive(1e-3, "Of the actors' Adam.", most=1)
    batch_size: int = count(128, "Samples an update.")
    buffer_size: int = count(100_000, "The most steps that are replayed.")
    width: int = count(128, "Units in each of a critic's two hidden layers.")
    discount: float = share(0.9, "Of a step.")
    tau: float = share(0.03, "The rate at which the target nets follow.")
    temperature: float = positive(1.0, "Of the Gumbel-softmax.")
    logit_penalty: float = number(1e-3, "The weight of an actor's squared logits in its loss.")
    hold: int = count(20, "Steps for which an agent follows a random option, or its actor.")
    first_exploring: float = share(0.9, "The chance that it is the option, at first.")
    last_exploring: float = share(0.05, "The same, in the end.")
    exploring_share: float = positive(0.4, "The share of the steps over which that falls.", most=1)


@dataclass(frozen=True)
class MerlSettings(Section):
    """The learner merl, which also has the sections population and dqn."""

    section = "merl"
    discount: float = share(0.9, "With which its gradient learners learn the options' rewards.")


SECTIONS = (
    *(GradientSettings, DqnSettings, PpoSettings, A2cSettings),
    *(TrpoSettings, DdpgSettings, Td3Settings, SacSettings, PopulationSettings),
    *(MaddpgSettings, MerlSettings),
)
