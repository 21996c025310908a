"""Finding the player: the object whose moves, or turns, tell most about the actions."""

import numpy as np

from changepoint.interaction import Evidence, control_evidence, response_evidence
from object_recognition.proposals.singles import ObjectProposal, propose_fixed
from object_recognition.proposals.survey import Survey
from rollouts.settings import Settings
from rollouts.tracks import differences

MIN_PLAYER_PRESENCE = 0.05
"""The least share of the frames in which a candidate for the player must be proposed."""
MAX_WITH_SCENERY = 0.6
"""The greatest cosine between the player's moves and those of the scenery."""
MAX_SHARED_FRAMES = 0.1
"""The greatest share of frames in which two appearances of the player may both show."""
MIN_SCROLLING = 0.15
"""The least share of the steps in which a view that follows the player must move."""
MAX_SPREAD = 0.08
"""The greatest standard deviation of that player's place, as a share of the frame."""


def find_player(
    found: Survey, actions: np.ndarray, starts: np.ndarray, settings: Settings
) -> tuple[ObjectProposal | None, list[Evidence]]:
    """Find the player in a survey of N steps of random play, and give each candidate's evidence."""
    steps = len(actions)
    camera = found.seen.camera
    fixed = propose_fixed(found.seen, found.labels)
    candidates = [
        proposal
        for proposal in (*found.singles, *fixed, *found.leaders)
        if len(proposal) >= MIN_PLAYER_PRESENCE * steps
        and _with_scenery(proposal, camera, starts) < MAX_WITH_SCENERY
        and not _is_scrap(proposal, camera)
    ]
    tests = [
        response_evidence(actions, one.steady_path(steps), one.poses(steps), starts, settings)
        for one in candidates
    ]
    information = np.array(
        [test.observed - test.chance if test.significant else 0 for test in tests]
    )
    view = control_evidence(actions, np.cumsum(camera, axis=0), starts, settings)
    if fixed and view.significant and view.observed - view.chance > information.max(initial=0):
        return _most_central(fixed, found), tests
    if information.any():
        # A missile follows the action closely too, but is seldom there; a shadow is smaller.
        merits = information * [len(one) * np.prod(one.size) ** 0.1 for one in candidates]
        first, *others = np.argsort(-merits, kind="stable")[: np.count_nonzero(information)]
        player = candidates[first]
        for index in others:
            other = candidates[index]
            apart = np.isin(other.steps, player.steps).mean() < MAX_SHARED_FRAMES
            if (
                apart
                and 2 * information[index] > information[first]
                and _similar_size(other, player)
            ):
                player = player.joined(other)
        return player, tests
    return _followed_by_view(candidates, found), tests


def _followed_by_view(candidates: list[ObjectProposal], found: Survey) -> ObjectProposal | None:
    """The candidate that keeps its place along the way that the view scrolls, if there is one.

    That tells a player which obeys too slowly for the test, as a car on rails does.
    """
    camera, size = found.seen.camera, found.seen.frame_size
    scrolls, axis = camera.any(axis=1), int(np.abs(camera).sum(axis=0).argmax())
    if scrolls.mean() < MIN_SCROLLING:
        return None
    followed = []
    for one in candidates:
        places = one.path(len(camera))[scrolls, axis] / size[axis]
        places = places[~np.isnan(places)]
        is_there = len(places) >= scrolls.sum() / 4 and min(one.size) > 1 and one.labels
        if is_there and places.std() < MAX_SPREAD and abs(places.mean() - 0.5) < 0.25:
            followed.append(one)
    return max(followed, key=len, default=None)


def _is_scrap(proposal: ObjectProposal, camera: np.ndarray) -> bool:
    """Whether a proposal has the colour of scenery that scrolls. Such a scrap changes its shape
    with the speed of the view, and so seems to obey the actions."""
    scrolls = camera.any(axis=1).mean() >= MIN_SCROLLING
    return bool(scrolls and proposal.instances["blends"].mean() > 0.5)


def _with_scenery(proposal: ObjectProposal, camera: np.ndarray, starts: np.ndarray) -> float:
    """The cosine between a proposal's moves and the scenery's, which may follow the actions too."""
    moves = differences(proposal.path(len(starts)), starts)
    known = ~np.isnan(moves[:, 0])
    moves, scenery = moves[known].ravel(), -camera[known].ravel()
    return float(moves @ scenery / max(np.linalg.norm(moves) * np.linalg.norm(scenery), 1e-9))


def _similar_size(a: ObjectProposal, b: ObjectProposal) -> bool:
    return bool(1 / 3 < np.prod(a.size) / np.prod(b.size) < 3)


def _most_central(fixed: list[ObjectProposal], found: Survey) -> ObjectProposal | None:
    """If actions scroll the camera, the player is the fixed object nearest the centre.

    None if that object lies at the frame's rim, as an icon does, or is a mere line, as a gunsight
    is.
    """
    size = np.array(found.seen.frame_size)

    def off_centre(proposal: ObjectProposal) -> float:
        return float(
            np.abs(np.nanmedian(proposal.path(len(found.steps)), axis=0) / size - 0.5).max()
        )

    central = min(fixed, key=off_centre)
    return central if off_centre(central) < 0.4 and min(central.size) > 1 else None
