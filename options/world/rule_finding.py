"""Finding a game's rules in all of a run's steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from object_recognition.objects import Objects
from options.edge import Edge
from options.world.consequences import Consequence, Pair
from options.world.contacts import Contacts
from options.world.edge_rules import edge_rules
from options.world.effects import REWARDED, Effects
from options.world.gauge_rules import GaugeRules
from options.world.participants import other_classes
from options.world.rules import Rule, commonest_first
from rewards.event_evidence import Finding
from rollouts.edges import ACTION, edge_name, get_edge
from rollouts.settings import Settings
from rollouts.storage.steps import Rollouts
from rollouts.tracks import Tracks

BAR_STEPS = 30_000
"""The latest steps in which bars are read, which takes their frames."""


def find_rules(
    tracks: Tracks, rollouts: Rollouts, objects: Objects, edges: Sequence[Edge], settings: Settings
) -> list[Rule]:
    """The rules that the tracks of all the `rollouts` show, the commonest first.

    Tracks without scenes show only the rules of the `edges` that bounce, push or remove blocks.
    """
    stated = list(edge_rules(edges, tracks, objects))
    explained = [cause.pair[1] for _, cause in stated]
    names = [name for name in other_classes(objects) if name not in explained]
    contacts = Contacts(tracks, objects, names, settings) if names and tracks.scenes else None
    in_scenes, of_edges = contacts.causes if contacts else [], [cause for _, cause in stated]
    effects = Effects(rollouts, str(objects.player), in_scenes, of_edges)
    rules = [effects.with_reward(rule, cause.pair) for rule, cause in stated]
    if contacts:
        rules += _contact_rules(contacts, effects)
    if tracks.scenes:
        rules += _gauge_rules(tracks, rollouts, objects, effects)
    return commonest_first(replace(rule, edge=_name_among(edges, rule.edge)) for rule in rules)


def _contact_rules(contacts: Contacts, effects: Effects) -> Iterator[Rule]:
    player = effects.player
    for name, count in contacts.fired.items():
        edge = edge_name(name, [ACTION, player])
        yield Rule(edge, "spawn", f"{player} fires {name}", count, contacts.shares[name])
    shots, changes = contacts.shots(effects.gains), contacts.changes(effects.gains)
    for pair in contacts.pairs:
        if pair[1] not in shots:
            of_pair = {form: found for (each, form), found in changes.items() if each == pair}
            yield from _pair_rules(pair, effects, of_pair)


def _pair_rules(pair: Pair, effects: Effects, changes: dict[str, Finding]) -> Iterator[Rule]:
    """The rules of a tail and a head, given the changes that their contacts bring, by form."""
    (tail, head), edge = pair, edge_name(pair[1], pair[:1])
    form, cause = "touch", f"Touching {head}"
    if tail != effects.player:
        form, cause = "hit", f"Hitting {head} with {tail}"

    def attributed(form: str, sentence: str, one: Consequence) -> Rule:
        return Rule(edge, form, sentence + one.condition, one.events, one.rate, one.reward)

    def counted(found: Finding, sentence: str) -> Rule:
        count = int(found.evidence.observed)
        return Rule(edge, found.reward.form, sentence, count, min(count / found.contacts, 1.0))

    harms = []
    if fatal := effects.fatal.get(pair):
        harms.append(attributed("avoid", f"{cause} {effects.death}", fatal))
    elif thrown := changes.get("avoid"):
        harms.append(counted(thrown, f"{cause} throws {tail} back"))
    if loss := effects.losses.get(pair):
        harms.append(
            attributed("avoid", f"{cause} is punished", loss._replace(reward=-loss.reward))
        )
    yield from harms
    change, gain = changes.get(form), effects.gains.get(pair)
    if gain and change and not gain.condition:
        yield attributed(form, change.reward.describe() + REWARDED, gain)
    elif gain:
        yield attributed(form, f"{cause} is rewarded", gain)
    elif change and not harms:  # what harms the player often vanishes with it
        yield counted(change, change.reward.describe())
    if ride := changes.get("ride"):
        yield counted(ride, f"{head} carries {tail}")


def _gauge_rules(
    tracks: Tracks, rollouts: Rollouts, objects: Objects, effects: Effects
) -> Iterator[Rule]:
    bars = {name: gauge for name, gauge in objects.gauges.items() if gauge.is_bar}
    if not (bars and objects.catalogue and objects.player):
        return
    first, slack = max(len(tracks) - BAR_STEPS, 0), objects.catalogue.segmenter.slack
    frames = rollouts.frames(first)
    lengths = np.array([[bar.value(frame, slack) for bar in bars.values()] for frame in frames])
    touches = [cause._replace(counts=cause.counts[first:]) for cause in effects.touches]
    player = objects.player, objects.sizes[objects.player]
    finder = GaugeRules(tracks[first:], *player, effects.deaths[first:], effects.death, touches)
    for name, series in zip(bars, lengths.T, strict=True):
        yield from finder.of(name, series)


def _name_among(edges: Sequence[Edge], name: str) -> str:
    """The name of the simplest edge with a rule's head and all its tails, if the chain has one."""
    head, tails = get_edge(name)
    matching = (edge.name for edge in edges if edge.head == head and {*tails} <= {*edge.tails})
    return min(matching, key=len, default=name)
