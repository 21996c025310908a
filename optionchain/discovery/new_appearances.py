"""Recognising a transferred run's objects in a game where they look different."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.matching import COLOUR_SLACK, Profile, background_palette, match
from object_recognition.objects import Objects
from object_recognition.proposals.classes import Classifier
from object_recognition.proposals.singles import ObjectProposal
from object_recognition.proposals.survey import fitted_segmenter, survey
from object_recognition.settings import MatchingSettings
from object_recognition.sprites.tiles import Tiles, pixels_at
from optionchain.discovery.player import find_player
from rollouts.scenes import MAP, SCENERY, positions_of
from rollouts.settings import Settings
from rollouts.storage.steps import Rollouts

MIN_AGREEMENT = 0.5
"""A focus model that finds its object in a smaller share of the frames is replaced."""


class NewAppearances:
    """Finds objects in random play as a new run would, and matches them with the known `objects`,
    whose `profiles` are from the other game. The player is matched by its role."""

    def __init__(
        self,
        objects: Objects,
        profiles: Mapping[str, Profile],
        rollouts: Rollouts,
        steps: int,
        settings: Settings,
    ) -> None:
        assert objects.catalogue
        self._old = objects.catalogue
        self._objects = objects
        self._profiles = profiles
        self._rollouts = rollouts
        self._config = settings[MatchingSettings]
        self._starts = rollouts.starts[:steps]
        # The agents that are carried over go on seeing in the way that they were trained to.
        segmenter = fitted_segmenter(
            rollouts, np.arange(steps), settings, type(self._old.segmenter)
        )
        self.found = found = survey(rollouts, np.arange(steps), settings, segmenter)
        player, _ = find_player(found, rollouts.actions[:steps], self._starts, settings)
        self.singles = self._match_singles(player if objects.player else None)
        taken = {label for proposal in self.singles.values() for label in proposal.labels}
        free = set(found.labels[found.labels >= 0].tolist()) - taken
        new = {label: p for label in sorted(free) if (p := Profile.of_class(found, [label]))}
        old = {name: profiles[name] for name in objects.classes if name in profiles}
        self._labels: dict[str, tuple[int, ...]] = {
            name: (label,) for name, label in match(old, new, self._config).items()
        }
        self._labels |= {name: one.labels for name, one in self.singles.items() if one.labels}
        self._palette = background_palette(
            self._old.segmenter.background, found.segmenter.background
        )

    def differ(self) -> bool:
        """Whether the ground or a class has another colour, or a focus model misses its object."""
        known, pairs = self._old.classes, [self._palette[0]]
        pairs += [(self._class_now(n).colour, known[n].colour) for n in self._labels if n in known]
        if any(np.abs(np.subtract(*pair)).max() > COLOUR_SLACK for pair in pairs):
            return True
        frames = self._rollouts.frames_at(self.found.steps)
        tracks = self._objects.tracker(list(self.singles)).follow(self._rollouts, 0, frames)
        for name, proposal in self.singles.items():
            misses = np.abs(tracks.path(name)[proposal.steps] - positions_of(proposal.instances))
            if (misses <= np.add(proposal.size, 2) / 2).all(axis=1).mean() < MIN_AGREEMENT:
                return True
        return False

    def take_up(self) -> dict[str, list[str]]:
        """Give the objects their new appearances under their old names and labels.

        The focus models are left as they are. Returns each object's old and new description.
        """
        objects, old = self._objects, self._old
        before = {name: objects.describe(name) for name in (*self.singles, *self._labels)}
        classes, rows = dict(old.classes), [[SCENERY, *pair.ravel()] for pair in self._palette]
        for name in [name for name in self._labels if name in classes]:
            known, now = classes[name], self._class_now(name)
            classes[name] = replace(known, colour=now.colour, size=now.size)
            rows.append([known.labels[0], *now.colour, *known.colour])
        grids, first = objects.grids, next(self._rollouts.frames())
        tiles = old.segmenter.tiles  # which the map keeps even if the user has dropped their name
        objects.catalogue = replace(
            old,
            segmenter=replace(self.found.segmenter, tiles=tiles and self._repainted(tiles, first)),
            classifier=self._relabelled(old),
            classes=classes,
            palette=_chained(np.array(rows), old.palette),
        )
        for name, named in grids.items():
            objects.set_tiles(name, self._repainted(named, first))
        objects.measured_sizes |= {name: proposal.size for name, proposal in self.singles.items()}
        return {name: [words, objects.describe(name)] for name, words in before.items()}

    def _class_now(self, name: str) -> ObjectClass:
        return ObjectClass.of(self.found, self._labels[name])

    def _match_singles(self, player: ObjectProposal | None) -> dict[str, ObjectProposal]:
        objects, found = self._objects, self.found
        singles = {str(objects.player): player} if player else {}
        identities = player.instances["identity"] if player else np.empty(0)
        others = [one for one in found.singles if not one.is_among(identities)]
        new = {index: p for index, one in enumerate(others) if (p := self._profile(one))}
        names = (name for name in objects.singles if name not in singles)
        old = {name: self._profiles[name] for name in names if name in self._profiles}
        return singles | {
            name: others[index] for name, index in match(old, new, self._config).items()
        }

    def _profile(self, proposal: ObjectProposal) -> Profile | None:
        found, path = self.found, proposal.path(len(self._starts))
        colour = ObjectClass.of(found, proposal.labels).colour
        return Profile.of_path(path, self._starts, proposal.size, colour, found.seen.frame_size)

    def _relabelled(self, old: Catalogue) -> Classifier:
        """The new classifier with the old labels, by which rewards know the classes.

        A class that has not shown yet keeps its old appearance.
        """
        former, table = old.classifier.appearances, self.found.classifier.appearances.copy()
        labels = table[:, -1].copy()
        table[labels >= 0, -1] += old.classifier.unused_label
        matched = [name for name in self._labels if name in old.classes]
        origins = old.classifier.origins
        looks_like = dict(origins[:, [2, 0]].tolist())
        for name in matched:
            label = old.classes[name].labels[0]
            table[np.isin(labels, self._labels[name]), -1] = looks_like.get(label, label)
        gone = [SCENERY, MAP, *(label for name in matched for label in old.classes[name].labels)]
        kept = former[~np.isin(former[:, -1], gone)]
        view = self.found.classifier.view
        new = Classifier.of(np.vstack([table, kept]), view, old.classifier.shapes)
        return replace(new, origins=origins)

    def _repainted(self, tiles: Tiles, frame: np.ndarray) -> Tiles:
        """Tiles in their old places, with the colours of a game's first uint8 (H, W, C) frame."""
        new, old = self._palette[:, :, : len(tiles.ground)].transpose(1, 0, 2)
        ground = new[np.abs(old - tiles.ground).sum(axis=1).argmin()].astype(np.float32)
        templates = frame[pixels_at(tiles.places, tiles.size)].astype(np.float32)
        return replace(tiles, templates=templates, ground=ground)


def _chained(palette: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Map a palette to the colours from before an `earlier` transfer, which the nets still know."""
    if len(earlier):
        gaps = np.abs(palette[:, None, 4:] - earlier[:, 1:4]).sum(axis=2)
        palette[:, 4:] = earlier[(gaps + (palette[:, :1] != earlier[:, 0])).argmin(axis=1), 4:]
    return palette
