"""The settings of changepoint detection and of the tests of interaction."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class ChampSettings(Section):
    """Cutting a path into segments."""

    section = "champ"
    typical_length: float = positive(
        20.0, "Median of CHAMP's prior on a segment's length, in steps."
    )


@dataclass(frozen=True)
class EvidenceSettings(Section):
    """The tests that propose an edge from the data, and that keep it after an intervention."""

    section = "evidence"
    min_z: float = number(
        3.5, "Standard deviations above chance that a permutation test needs to propose an edge."
    )
    min_contacts: int = count(6, "Fewest bounces, pushes or hits that propose an edge.")
    false_discovery_rate: float = share(
        0.01, "False discovery rate over all the edges of events that one search tests."
    )
    min_trial_z: float = number(
        2.0, "Standard errors by which options must beat their control, if trials are tested once."
    )


SECTIONS = ChampSettings, EvidenceSettings
