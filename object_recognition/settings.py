"""The settings of object recognition."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class ProposalSettings(Section):
    """Finding and following instances without labels. A frame side is the longer one."""

    section = "proposals"

    tolerances: tuple[int, ...] = number(
        (6, 12, 18, 26, 36, 48),
        "Grey levels within which colours may count as one. The least that suits the game is used.",
        least=1,
        most=255,
    )
    stable_share: float = share(
        0.75, "A tolerance suits if the next leaves at least this share of the regions."
    )
    background_frames: int = count(61, "Frames from which the background is taken, at most.")
    background_share: float = share(0.6, "The share of them in which it must show at a pixel.")
    max_ringing: int = count(
        12, "Grey levels beyond the tolerance, at most, within which a speck or a line is ringing."
    )
    max_faint: int = count(48, "Grey levels from the ground beyond which nothing is ringing.")
    max_overshoot: int = count(24, "Grey levels by which cubic scaling may overshoot at an edge.")
    noisy_tolerance: int = count(12, "The tolerance above which frames count as noisy.")
    min_noisy_area: int = count(3, "The fewest pixels of a blob in a noisy frame.")
    max_side: float = positive(0.34, "The longest side of an object, in frame sides.", most=1)
    max_area: float = positive(0.03, "Its greatest area, in squared frame sides.", most=1)
    max_gap: float = share(0.01, "Frame sides between pieces of one colour that are one object.")
    thin: float = share(0.012, "Frame sides up to which a region is thin, as a stripe or a fringe.")
    min_thin: float = number(1.3, "The same in pixels, in a small frame.")
    min_border: float = share(
        0.2, "Of a thin region's outline, what a neighbour shares to join it."
    )
    max_instances: int = count(400, "Blobs kept per frame, the largest first.")
    max_move: float = positive(0.16, "The longest move in one step, in frame sides.", most=1)
    colour_slack: int = count(
        24, "Grey levels, beyond the tolerance, that are no change of colour."
    )
    patience: int = number(
        2, "Steps for which an instance may be out of sight and keep its identity.", most=100
    )
    max_scroll: float = share(0.08, "The camera's longest move in one step, in frame sides.")
    min_corners: int = count(8, "Corners that must move together for that to be the camera.")
    min_scroll_spread: float = share(0.6, "The share of the frame over which they must spread.")


@dataclass(frozen=True)
class ClassSettings(Section):
    """Sorting instances into classes, and telling the game's objects from scenery and display."""

    section = "classes"

    max_appearances: int = count(600, "Sizes and colours that are told apart, the commonest first.")
    max_size_gap: float = positive(0.3, "By how much, in height plus width, one of those may vary.")
    link_share: float = share(
        0.3, "An appearance joins another's class if this share of it is in the other's tracks."
    )
    max_area_jump: float = number(
        2.0, "The factor by which an area may change in a track.", least=1
    )
    max_classes: int = count(40, "Classes that get a name, the most seen first.")
    min_travel: float = positive(0.03, "Frame sides that a track must cover to have travelled.")
    min_moves: int = count(12, "Moves, in tracks that travel, that make a class of moving objects.")
    min_move_share: float = share(0.04, "The share of its sightings that those must make up.")
    min_rest_steps: int = count(10, "Steps that an instance must stay in a place to rest there.")
    min_rest_places: int = count(4, "Places in which a class that never travels must come and go.")
    count_quantile: float = share(
        0.98, "The quantile of a class's instances per frame that is the count of its numbers."
    )
    max_display: float = share(0.25, "The share of the frame that a display takes at one edge.")
    max_cooccurrence: float = share(
        0.2, "Share of frames in which two of a class may show, for it to be a single object."
    )


@dataclass(frozen=True)
class FocusSettings(Section):
    """Training the focus models on proposals, and reviewing them on new play."""

    section = "focus"

    rounds: int = count(8, "Rounds of first training for an object that an option depends on.")
    minor_rounds: int = count(5, "Rounds of first training for any other object.")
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
    contact_probability: float = share(
        0.4, "Probability that another object is drawn up against the one that was seen."
    )
    trim_probability: float = share(
        0.3, "Probability that a pasted box is made up to a third shorter along each side."
    )
    min_contrast: int = number(
        8, "Grey levels by which a pasted pixel must differ to show.", most=255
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
    sprite_tolerance: float = number(
        0.4, "The same for a sprite that is no plain box, as a share of its height or width."
    )
    min_agreement: float = share(
        0.25, "Share of a proposal's frames that a model must get right to be reviewed against it."
    )
    max_error_rate: float = share(
        0.01, "Share of wrong frames that causes a refit of a plain box that has a role."
    )
    minor_max_error_rate: float = share(
        0.06, "Share of wrong frames that causes a refit of any other object."
    )
    refit_examples: int = count(
        150, "Wrong frames that a review adds to the examples, at most, and as many right ones."
    )
    refit_rounds: int = count(3, "Rounds of training in a refit.")
    refit_learning_rate: float = positive(4e-3, "Adam's peak learning rate in a refit.", most=0.1)


@dataclass(frozen=True)
class CrowdSettings(Section):
    """Tracking the crowds that runs of format 1 have."""

    section = "crowd"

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
    min_contrast: int = number(
        8, "Grey levels by which pixels differ, at least, as one vanishes.", most=255
    )
    noise_margin: float = number(
        6.0, "Multiple of the median noise that is added to that.", most=255
    )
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


@dataclass(frozen=True)
class SuppliedSettings(Section):
    """Objects that come from --objects: their unit, and any sizes that are not given."""

    section = "supplied"

    min_pixel_speed: float = number(0.4, "Positions that move less in a step are not in pixels.")
    min_span: int = number(48, "The fewest pixels over which others are spread.", 8, 2000)
    max_span: int = number(400, "The most. In between, the slowest move is a pixel.", 8, 2000)
    margin: float = share(0.1, "Of that span, the room that the canvas leaves on each side.")
    jump: float = number(3.0, "Usual moves of the fastest class that are still no jump.", least=1)
    default_size: float = share(0.025, "In frame sides, of an object that touches nothing.")
    min_contacts: int = count(4, "The fewest changepoints from which a size is estimated.")
    min_evidence: float = positive(12.0, "Their least log-likelihood ratio, in nats.")


@dataclass(frozen=True)
class MatchingSettings(Section):
    """Finding the objects of --from-run again."""

    section = "matching"

    max_distance: float = positive(1.5, "Between the behaviours of two classes that may be one.")
    same_colour_bonus: float = number(0.4, "What is taken off that, if they have the same colour.")
    colour_slack: int = number(24, "Grey levels within which a colour has not changed.", most=255)
    min_agreement: float = share(0.5, "A focus model that finds its object less often is replaced.")


SECTIONS = (
    *(ProposalSettings, ClassSettings, FocusSettings),
    *(CrowdSettings, GridSettings, SuppliedSettings, MatchingSettings),
)
