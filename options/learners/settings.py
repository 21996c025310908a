"""The settings of each learner. Stable-Baselines3's learners use that library's names."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class GradientSettings(Section):
    """The replay buffers of the learners from Stable-Baselines3."""

    section = "gradient"
    buffer_megabytes: float = positive(400.0, "The most memory for a replay buffer, in megabytes.")
    end_share: float = share(
        0.3, "Share of a dqn batch drawn from the last steps of episodes, on a bounce or a push."
    )


@dataclass(frozen=True)
class DqnSettings(Section):
    """The learner dqn, also within erl and merl."""

    section = "dqn"
    learning_rate: float = positive(1e-3, "Learning rate of the Q-network's Adam.", most=1)
    batch_size: int = count(64, "Transitions in one gradient update.")
    n_steps: int = count(3, "Rewards summed in an n-step return before it bootstraps.")
    target_update_interval: int = count(200, "Steps between two copies to the target network.")


@dataclass(frozen=True)
class PpoSettings(Section):
    """The learner ppo, also within gail and dril."""

    section = "ppo"
    learning_rate: float = positive(2e-3, "Learning rate of Adam, for policy and critic.", most=1)
    n_steps: int = number(250, "Steps collected between two updates of the policy.", least=2)
    ent_coef: float = number(0.01, "Weight of the entropy bonus in the loss.")


@dataclass(frozen=True)
class A2cSettings(Section):
    """The learner a2c."""

    section = "a2c"
    learning_rate: float = positive(
        1e-3, "Learning rate of RMSprop, for policy and critic.", most=1
    )
    ent_coef: float = number(0.02, "Weight of the entropy bonus in the loss.")


@dataclass(frozen=True)
class TrpoSettings(Section):
    """The learner trpo."""

    section = "trpo"
    learning_rate: float = positive(3e-3, "Learning rate of the critic's Adam.", most=1)
    target_kl: float = positive(0.02, "Trust region: the largest KL divergence of a policy update.")


@dataclass(frozen=True)
class DdpgSettings(Section):
    """The learner ddpg."""

    section = "ddpg"
    learning_rate: float = positive(
        3e-3, "Learning rate of the critic. The actor's is a tenth.", most=1
    )
    tau: float = share(0.02, "Polyak averaging rate of the target networks, per update.")


@dataclass(frozen=True)
class Td3Settings(DdpgSettings):
    """The learner td3."""

    section = "td3"


@dataclass(frozen=True)
class SacSettings(DdpgSettings):
    """The learner sac."""

    section = "sac"


@dataclass(frozen=True)
class PopulationSettings(Section):
    """The population of the learners cmaes, erl and merl."""

    section = "population"
    pairs: int = number(4, "Half the number of members in the population.", least=2)
    member_steps: int = count(120, "Steps of a new game that each member plays in a generation.")
    first_sigma: float = positive(3.0, "Initial step size of cmaes: the spread of the weights.")
    mutation: float = number(0.1, "Standard deviation of erl's relative mutation of each weight.")

    @property
    def members(self) -> int:
        return 2 * self.pairs

    @property
    def generation_steps(self) -> int:
        """Steps in one generation, which is also the most that an interruption can lose."""
        return self.members * self.member_steps


@dataclass(frozen=True)
class MaddpgSettings(Section):
    """The learner maddpg."""

    section = "maddpg"
    learning_rate: float = positive(2e-3, "Learning rate of the critics' Adam.", most=1)
    actor_rate: float = positive(1e-3, "Learning rate of the actors' Adam.", most=1)
    discount: float = share(0.9, "Discount factor per step in the critics' targets.")


@dataclass(frozen=True)
class MerlSettings(Section):
    """The learner merl, which also reads the sections population and dqn."""

    section = "merl"
    discount: float = share(0.9, "Discount factor with which each agent's DQN learns its options.")


SECTIONS = (
    GradientSettings,
    DqnSettings,
    PpoSettings,
    A2cSettings,
    TrpoSettings,
    DdpgSettings,
    Td3Settings,
    SacSettings,
    PopulationSettings,
    MaddpgSettings,
    MerlSettings,
)
