"""Which edges an edit of the objects makes stale, and which it makes fresh again."""

from dataclasses import dataclass, replace
from typing import Any

from object_recognition.objects import Objects
from optionchain.run.renaming import Renaming
from options.edge import Edge
from options.record import EdgeRecord
from rollouts.edges import get_edge

EDITED = "edited"
"""Among an edge's `built_from`. Nothing has that identity, so the edge is stale."""


def definitions(objects: Objects) -> dict[str, Any]:
    """The `player`'s name, and what tells each of the `objects` from any other."""
    classes = objects.catalogue.classes if objects.catalogue else {}
    described = {
        name: {
            "labels": list(classes[name].labels) if name in classes else [],
            "size": list(objects.sizes[name]),
            "instances": objects.counts.get(name, 1),
            "single": name in objects.singles,
        }
        for name in objects.names
    }
    return {"player": objects.player, "objects": described}


@dataclass(frozen=True)
class Edit:
    """A change to a run's objects. Both `definitions` are under the names before the `renaming`."""

    before: dict[str, Any]
    after: dict[str, Any]
    touched: set[str]
    """The objects that were dropped or merged."""
    renaming: Renaming

    @property
    def moves_view(self) -> bool:
        """Whether scenes are now seen from another player."""
        return bool(self.before["player"] != self.after["player"])

    def record_of(self, edge: Edge) -> EdgeRecord:
        """An edge's record after the edit. A stale edge notes what it needs to be fresh again."""
        record, reads = edge.record, {*ends(edge.name), *edge.objects, *edge.rewards[0].names}
        if record.needs and self._meets(record.needs, edge):
            built_from = tuple(identity for identity in record.built_from if identity != EDITED)
            return replace(record, built_from=built_from, needs=None)
        is_hit = self.touched & reads or (self.moves_view and edge.reads_scenes)
        if is_hit and EDITED not in record.built_from:
            objects = {n: known for n, known in self.before["objects"].items() if n in reads}
            needs = {"player": self.before["player"], "objects": objects}
            record = replace(record, built_from=(*record.built_from, EDITED), needs=needs)
        if not record.needs:
            return record
        rename, player = self.renaming.name, record.needs["player"]
        objects = {rename(name): known for name, known in record.needs["objects"].items()}
        return replace(record, needs={"player": player and rename(player), "objects": objects})

    def _meets(self, needs: dict[str, Any], edge: Edge) -> bool:
        """Whether the objects that an edge reads are again the things that it was trained on."""
        if edge.reads_scenes and needs["player"] != self.after["player"]:
            return False
        for name, was in needs["objects"].items():
            now = self.after["objects"].get(name)
            if not now or not _is_same_thing(was, now):
                return False
            is_same_state = now["instances"] == was["instances"] and now["single"] >= was["single"]
            if name in edge.objects and not is_same_state:
                return False
        return True


def _is_same_thing(was: dict[str, Any], now: dict[str, Any]) -> bool:
    """An object that is added again has only the look that the user has pointed at."""
    if was["labels"]:
        return bool(now["labels"]) and set(now["labels"]) <= set(was["labels"])
    return bool(now["size"] == was["size"])


def ends(edge: str) -> set[str]:
    """The head and the tails in an edge's name."""
    head, tails = get_edge(edge)
    return {head, *tails}
