"""The settings of object recognition."""

from dataclasses import dataclass

from rollouts.settings import Section, count, positive, share


@dataclass(frozen=True)
class ProposalSettings(Section):
    """Finding and following instances without labels."""

    section = "proposals"

    max_side: float = positive(
        0.34, "Longest side of an object, as a share of the frame's longer side.", most=1
    )
    max_area: float = positive(
        0.03, "Greatest area of an object, as a share of the frame's longer side squared.", most=1
    )
    max_move: float = positive(
        0.16, "Longest move of an object in a step, as a share of the frame's longer side.", most=1
    )
    max_instances: int = count(400, "Most blobs that are kept in a frame, the largest first.")


@dataclass(frozen=True)
class ClassSettings(Section):
    """Sorting instances into classes."""

    section = "classes"

    max_classes: int = count(40, "Most classes that get a name, the most often seen first.")


@dataclass(frozen=True)
class FocusSettings(Section):
    """Training the focus models, each a small CNN that finds one object."""

    section = "focus"

    rounds: int = count(
        8, "Rounds of 100 updates that first train the model of an object that has a role."
    )
    minor_rounds: int = count(
        5, "Rounds of 100 updates that first train the model of an object without a role."
    )
    refit_rounds: int = count(3, "Rounds of 100 updates that refit a model which errs on new play.")
    learning_rate: float = positive(
        1e-2, "Peak learning rate of AdamW in a focus model's first training.", most=0.1
    )


@dataclass(frozen=True)
class GridSettings(Section):
    """Tiles: the pieces of the map that vanish one by one, such as bricks."""

    section = "grid"

    min_instances: int = count(6, "Fewest alike pieces of the map that must be seen to vanish.")
    min_presence: float = share(
        0.75, "A tile stands if this share of its pixels differs from the ground."
    )


@dataclass(frozen=True)
class SuppliedSettings(Section):
    """Objects that come from --objects."""

    section = "supplied"

    default_size: float = share(
        0.025, "Size of an object that has none and touches nothing, as a share of the frame."
    )


@dataclass(frozen=True)
class MatchingSettings(Section):
    """Finding the objects of --from-run again."""

    section = "matching"

    max_distance: float = positive(
        1.5, "Greatest distance between the behaviours of an old and a new class that are matched."
    )


SECTIONS = (
    ProposalSettings,
    ClassSettings,
    FocusSettings,
    GridSettings,
    SuppliedSettings,
    MatchingSettings,
)
