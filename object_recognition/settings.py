"""The settings of object recognition."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class ProposalSettings(Section):
    """Finding candidate objects without labels, by background subtraction."""

    section = "proposals"

    background_frames: int = count(101, "Frames whose median is taken as the background, at most.")
    min_contrast: int = number(
        8, "Grey levels by which two pixels must differ to count as different.", least=1, most=255
    )
    noise_margin: float = number(
        6.0, "Multiple of the frames' median pixel noise that is added to min_contrast.", most=255
    )
    max_blobs: int = count(64, "Foreground blobs kept per frame, largest first.")
    difference_lag: int = count(
        2, "Steps between the frames compared to find an object on a background that has changed."
    )
    colour_bin: int = count(24, "Grey levels per bin when blobs are grouped by colour.")
    tiny_size: int = number(
        3, "Pixels a side up to which a blob may gain or lose a pixel and still be the same blob."
    )
    max_move: float = share(
        0.25, "Longest move of an object in one step, as a share of the frame's longer side."
    )
    min_appearance_moves: int = count(
        2, "Moving blobs of one size and colour needed for that appearance to count."
    )
    min_object_moves: int = count(12, "Moving blobs needed to propose a moving object.")
    max_cooccurrence: float = share(
        0.2, "Share of frames in which two similar blobs may both show and still be one object."
    )
    min_rest_steps: int = count(
        10, "Steps that a blob must spend in one place to have rested there."
    )
    min_rest_places: int = count(
        4, "Places in which an object that is never seen to move must have rested."
    )
    min_rest_presence: float = share(
        1 / 3, "Share of frames in which an object that is never seen to move must show."
    )
    template_max_fill: float = share(
        0.8, "Share of its bounding box that an irregular sprite may fill and be template-matched."
    )
    template_min_pixels: int = count(
        16, "Pixels that an irregular sprite needs to be template-matched."
    )
    template_min_side: int = count(
        5, "Pixels a side that a rectangle needs to be template-matched."
    )
    template_min_match: float = positive(
        0.55, "Share of a sprite's template that its colour must cover for a match.", most=1
    )
    template_copy_match: float = positive(
        0.95,
        "Share of a sprite's template that background must match to be left out of its search.",
        most=1,
    )


@dataclass(frozen=True)
class FocusSettings(Section):
    """Training the focus models on proposals, and reviewing them on new play."""

    section = "focus"

    rounds: int = count(8, "Rounds of first training for an object that an option depends on.")
    minor_rounds: int = count(5, "Rounds of first training for any other object, and for a crowd.")
    updates_per_round: int = count(100, "Gradient steps on each round's patches.")
    batch: int = number(32, "Patches per gradient step.", least=1, most=4096)
    learning_rate: float = positive(1e-2, "Adam's peak learning rate in first training.", most=0.1)
    warmup_updates: int = count(
        20, "Gradient steps over which the learning rate rises to its peak."
    )
    examples: int = count(400, "Frames per object in first training, at most.")
    example_memory: int = count(120, "MiB of frames kept per object; more are dropped at random.")
    patch_cells: int = number(
        5, "Output cells along the side of a training patch.", least=2, most=16
    )
    real_patches: int = number(
        180, "Patches per round that show the object as it was seen.", least=1, most=10_000
    )
    pasted_patches: int = number(
        270, "Patches per round with the object pasted into another frame.", most=10_000
    )
    negative_patches: int = number(
        180, "Patches per round around other objects and random places.", most=10_000
    )
    hard_negative_patches: int = number(
        180, "Patches per round around the places most easily mistaken for the object.", most=10_000
    )
    hard_negative_frames: int = count(32, "Whole frames searched for a hard negative each round.")
    clutter_probability: float = share(
        0.7, "Probability that distracting blocks are painted on the patch of a random place."
    )
    occlusion_probability: float = share(
        0.3, "Probability that a pasted object is drawn behind whatever else is there."
    )
    min_visible: float = share(
        0.25, "Share of a pasted object's pixels that must stand out from what is behind them."
    )
    max_priority: float = positive(
        4.0, "Loss above which prioritised sampling draws a patch no more often."
    )
    review_share: float = share(0.2, "Share of new play on which a review checks the models.")
    review_clip_steps: int = count(50, "Consecutive steps in each clip that a review examines.")
    min_review_clips: int = number(20, "Clips that a review examines, at least.", least=2)
    max_review_clips: int = number(100, "Clips that a review examines, at most.", least=2)
    tolerance: float = number(
        1.0, "Pixels by which a model may differ from a proposal and still be right."
    )
    min_agreement: float = share(
        0.25, "Share of a proposal's frames that a model must get right to be reviewed against it."
    )
    max_error_rate: float = share(
        0.01, "Share of wrong frames that causes a refit of an object that an option depends on."
    )
    minor_max_error_rate: float = share(
        0.15, "Share of wrong frames that causes a refit of any other object."
    )
    refit_examples: int = count(
        150, "Wrong frames that a review adds to the examples, at most, and as many right ones."
    )
    refit_rounds: int = count(3, "Rounds of training in a refit.")
    refit_learning_rate: float = positive(4e-3, "Adam's peak learning rate in a refit.", most=0.1)


@dataclass(frozen=True)
class CrowdSettings(Section):
    """Tracking alike objects that move. `suppression_distance` and `max_jump` act during play."""

    section = "crowd"

    max_instances: int = count(40, "Instances of one crowd that are tracked, at most.")
    count_quantile: float = share(
        0.98, "Quantile of the number of blobs per frame that is taken as the number of instances."
    )
    move_quantile: float = share(
        0.8, "Quantile of the instances' moves per step that is taken as their usual move."
    )
    suppression_distance: float = positive(
        0.75, "Object sizes within which non-maximum suppression merges two detections."
    )
    max_jump: float = positive(
        10.0, "Usual moves along an axis beyond which a match in data association costs no more."
    )


@dataclass(frozen=True)
class GridSettings(Section):
    """Finding alike objects that stand still until they vanish. `min_presence` acts during play."""

    section = "grid"

    search_steps: int = count(
        24_000, "Steps at the start of the rollouts that are searched for a grid."
    )
    frame_interval: int = count(4, "Steps between the frames compared to find what has vanished.")
    initial_frames: int = count(9, "Episodes whose first frames show what stands at the start.")
    min_instances: int = count(6, "Alike objects that must be seen to vanish to make a grid.")
    max_instances: int = count(400, "Cells above which a grid is rejected.")
    max_gap: float = positive(
        4.0, "Cell sizes between vanished objects beyond which they are not of one grid."
    )
    min_regularity: float = share(
        0.5, "Fit to a lattice, from 0 for none to 1 for perfect, needed to space the cells evenly."
    )
    min_presence: float = share(
        0.75, "Share of a cell's pixels that must be unlike the background for it to be present."
    )


SECTIONS = (ProposalSettings, FocusSettings, CrowdSettings, GridSettings)
