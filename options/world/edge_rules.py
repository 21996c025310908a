"""The rules that kept edges state: a bounce, a push, or the removal of a block."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from changepoint.interaction import beside
from object_recognition.objects import Objects
from options.edge import Edge
from options.world.consequences import Cause
from options.world.rules import Rule
from rollouts.tracks import Tracks, instance_names

MAX_LAG = 4
"""The most steps between a contact and the change that it brings."""


def edge_rules(
    edges: Sequence[Edge], tracks: Tracks, objects: Objects
) -> Iterator[tuple[Rule, Cause]]:
    """The rule of each edge whose objects the tracks have; and its changes, as a cause of rewards.

    A contact that brought no change counts against the rule's rate.
    """
    by_pair = {(e.tail, e.head): e for e in reversed(edges) if e.rewards[0].sentence}
    for edge in by_pair.values():
        heads = instance_names(edge.head, edge.num_choices) if edge.goals else [edge.head]
        if not {edge.tail, *heads} <= set(tracks.names):
            continue
        changes, tail = edge.rewards[0].changes_in(tracks) >= 0, tracks.path(edge.tail)
        touch = objects.touch(edge.head, edge.tail)
        touches = np.any([beside(tracks.path(name), tail, touch) for name in heads], axis=0)
        is_answered = maximum_filter1d(changes, 2 * MAX_LAG + 1)
        failures = np.count_nonzero(touches & ~np.roll(touches, 1) & ~is_answered)
        if count := int(changes.sum()):
            sentence = str(edge.rewards[0].sentence).format(head=edge.head, tail=edge.tail)
            rule = Rule(edge.name, edge.kind.form, sentence, count, count / int(count + failures))
            yield rule, Cause((edge.tail, edge.head), "", changes)
