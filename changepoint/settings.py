"""The settings of changepoint detection and of the tests of interaction."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class ChampSettings(Section):
    """Cutting a path into segments."""

    section = "champ"
    min_length: int = count(2, "The fewest samples in a segment.")
    typical_length: float = positive(
        20.0, "The median of the prior on a segment's length, in steps."
    )
    max_particles: int = number(4, "Guesses at the present segment that are kept.", least=2)
    velocity_samples: int = number(4, "Samples at a segment's end that give its velocity.", least=2)


@dataclass(frozen=True)
class EvidenceSettings(Section):
    """The tests that propose an edge from the data, and that keep it after an intervention."""

    section = "evidence"
    shifts: int = number(100, "Shifts in time that make a permutation test's null.", least=2)
    min_z: float = number(3.5, "Standard deviations above that null which propose an edge.")
    min_information: float = positive(0.05, "The fewest nats that actions must tell of a motion.")
    min_contacts: int = count(6, "The fewest bounces, pushes or hits that propose an edge.")
    min_odds_ratio: float = number(
        4.0, "By which a cause must raise the odds of an event.", least=1
    )
    min_reliability: float = share(
        0.2, "Of the causes, the least share beyond chance that it follows."
    )
    false_discovery_rate: float = share(0.01, "Over all the pairs that one search weighs.")
    min_move: float = positive(0.4, "Pixels a step below which a move is taken for noise.")
    min_pose_change: float = positive(0.03, "The same for a pose, whose parts lie within 1 of 0.")
    min_push: float = positive(0.75, "The same for an object that mostly rests.")
    min_sightings: int = count(500, "Steps that an object is seen in, before a motion is rejected.")
    min_effect: float = number(0.2, "Options are rejected if they gain under so many deviations.")
    min_trial_z: float = number(2.0, "Standard errors by which they must beat chance, in one look.")
    min_onset_z: float = number(4.5, "The same for the action that serves, of all that are tried.")
    max_onset_delay: int = count(8, "The most steps from that action to its effect.")


SECTIONS = ChampSettings, EvidenceSettings
