"""The settings of finding modes, and of the imitation rewards."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class RewardSettings(Section):
    """Clustering segments into modes, and recognising a mode or a loss in play."""

    section = "rewards"
    rest_share: float = share(0.25, "An object under this share of its top speed is at rest.")
    min_motion_share: float = share(0.04, "The least share of segments that makes a motion mode.")
    min_contact_share: float = share(
        0.08, "The least share of bounces or pushes that makes a mode."
    )
    resolution: float = number(0.15, "Radians between two directions of one mode.", least=0.001)
    fine_resolution: float = number(0.07, "The same, for bounces off a precise tail.", least=0.001)
    precise_step: float = number(
        0.6, "A tail is precise if its steps are under this share of its touching distance."
    )
    line_ratio: float = number(0.2, "A tail keeps to a line if its range is this thin, or thinner.")
    lost_after: int = count(8, "Steps out of play after which a ball is lost, and not just hidden.")
    reset_jump: float = positive(
        5.0, "A ball that seems this many times faster than in flight was put back, or misread."
    )
    max_hits_at_once: int = count(4, "If more blocks vanish in one step, none was hit.")


@dataclass(frozen=True)
class ImitationSettings(Section):
    """The rewards of GAIL and DRIL."""

    section = "imitation"
    hidden: tuple[int, ...] = number((64, 64), "The classifiers' hidden layers.", least=1)
    learning_rate: float = positive(3e-3, "Of the classifiers.")
    weight_decay: float = number(0.05, "Their L2 penalty.")
    gail_passes: int = count(4, "Updates of GAIL's discriminator on each rollout.")
    gail_max_reward: float = positive(4.0, "GAIL's log odds are clipped to this size.")
    dril_members: int = number(5, "Cloned policies in DRIL's ensemble.", least=2)
    dril_passes: int = count(8, "Passes of each over its sample.")
    dril_sample: int = number(4000, "Expert steps in that sample.", least=500)
    dril_quantile: float = share(0.98, "The share of expert steps on which they count as agreeing.")


SECTIONS = RewardSettings, ImitationSettings
