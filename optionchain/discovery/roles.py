"""Choosing the objects that get a focus model, and naming them by what they do."""

from dataclasses import dataclass, field

import numpy as np

from changepoint.interaction import Evidence, accompanies, bounce_evidence, push_evidence
from object_recognition.objects import touching_distance
from object_recognition.proposals.singles import ObjectProposal
from object_recognition.proposals.survey import Survey, survey
from optionchain.discovery.player import find_player
from options.budget import Budget
from rollouts.edges import ACTION, numbered_names
from rollouts.settings import Settings
from rollouts.storage.steps import Rollouts
from rollouts.tracks import Tracks

NO_PLAYER_ADVICE = (
    "Check that the pictures show the game, and that it obeys its actions. Vision misses a player "
    "that is joined to the scenery, is one of several alike, or keeps its place while the view "
    "scrolls. edit_objects can --add it as the --player, and --objects can supply it."
)
MIN_STEPS = 100
"""The fewest steps in which objects are searched for."""
FEW_CLASSES = 5
"""Objects without a role get a focus model only in a game with at most so many classes."""
MAX_OTHERS = 2
"""The most objects without a role that get a focus model."""
MIN_PRESENCE = 0.2
"""The least share of the frames in which an object without a role must be proposed."""
PROMISING_Z = 1.5
"""The evidence of a contact, in standard deviations, that justifies more random play."""


@dataclass
class NamedProposals:
    found: Survey | None
    """The survey, or None if nothing at all was seen."""
    singles: dict[str, ObjectProposal] = field(default_factory=dict)
    """The proposals by name, with the player first, if there is one."""
    lack: str | None = None
    """A sentence that says what is missing: a player, or something that it bounces or pushes."""
    promising: bool = False
    """Whether more random play is likely to show the missing bounce or push."""
    may_touch: bool = False
    """Whether the player bounces or pushes the second object, or later play may yet show that."""


def name_objects(
    rollouts: Rollouts, names: tuple[str, ...], settings: Settings, needs_second: bool
) -> NamedProposals:
    """Name the player, what it bounces or pushes most, and in a game of few classes the others.

    Edges are tested later, on the tracks that the focus models give.
    """
    steps = min(len(rollouts), settings[Budget].max_random_steps)
    if steps < MIN_STEPS:
        return NamedProposals(None, lack="There are too few steps to find anything.")
    actions, starts = rollouts.actions[:steps], rollouts.starts[:steps]
    found = survey(rollouts, np.arange(steps), settings)
    player, tests = find_player(found, actions, starts, settings)
    if not player:
        return NamedProposals(
            found if len(found.labels) else None,
            lack=f"{_no_player(found, tests)} {NO_PLAYER_ADVICE}",
        )

    def held(proposal: ObjectProposal) -> np.ndarray:
        """A proposal's path, held where it was last seen, since touching objects may make one
        blob."""
        sightings = proposal.path(steps)[:, None]
        return Tracks.from_sightings(["it"], sightings, actions, starts).position("it")

    others = [one for one in found.singles if not one.is_among(player.instances["identity"])]
    contacts, tail = {}, held(player)
    for index, other in enumerate(others):
        path, touch = other.path(steps), touching_distance(player.size, other.size)
        if not accompanies(path, tail, touch):
            bounces = bounce_evidence(path, tail, starts, touch, settings)
            pushes = push_evidence(held(other), tail, starts, 1.5 * touch, settings)
            contacts[index] = pushes if pushes.observed and not bounces.significant else bounces

    named = NamedProposals(found, {names[0]: player})
    lone = [i for i, other in enumerate(others) if not _has_copies(other, others)]
    common = [i for i in lone if len(others[i]) >= MIN_PRESENCE * steps]
    likely = [
        i
        for i, e in contacts.items()
        if i in common or e.significant or (i in lone and e.observed > e.chance + 1)
    ]
    if not likely:
        named.lack = f"No edge {names[0]}->{names[1]}: {names[0]} is the only single object found."
        return named
    second = max(
        likely, key=lambda i: (contacts[i].significant, contacts[i].observed > 0, contacts[i].z)
    )
    if not contacts[second].significant:
        named.lack = _no_contact(contacts[second], names[0], names[1])
        named.promising = contacts[second].z >= PROMISING_Z and not contacts[second].decided
    named.may_touch = contacts[second].significant or named.promising
    has_few = found.labels.max() < FEW_CLASSES
    if has_few or needs_second or not named.lack:
        named.singles[names[1]] = others[second]
        named.may_touch |= contacts[second].observed > 0 and not contacts[second].decided
    if has_few:
        rest = [others[i] for i in common if i != second]
        named.singles |= zip(numbered_names(MAX_OTHERS, names), rest, strict=False)
    return named


def _has_copies(proposal: ObjectProposal, others: list[ObjectProposal]) -> bool:
    """Whether a proposal's class has over two, each in a lane. Those are tracked as a class."""
    return sum(other.labels == proposal.labels for other in others) > 2


def _no_contact(evidence: Evidence, tail: str, head: str) -> str:
    return (
        f"No edge {tail}->{head}: no object was seen to be bounced or pushed by {tail} clearly "
        "more often than by chance. The likeliest changed its motion beside it "
        f"{evidence.observed:.0f} times, where chance gives {evidence.chance:.1f}."
    )


def _no_player(found: Survey, tests: list[Evidence]) -> str:
    seen = ["{}x{} px".format(*proposal.size) for proposal in found.singles[:5]]
    if not tests:
        saw = "No single object was seen to travel."
    else:
        most = max(e.observed - e.chance for e in tests)
        saw = (
            f"Of {len(tests)} single objects found ({', '.join(seen)}), none responds to the "
            f"actions: the most that they tell about any is {most:.2f} nats."
        )
    return f"No edge from {ACTION}: nothing on the screen is controllable. {saw}"
