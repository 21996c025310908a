"""The objects of a run that can take part in an event."""

from object_recognition.objects import Objects
from rewards.event_rewards import Participant


def participant(objects: Objects, name: str) -> Participant:
    """An object or a class, as events know it."""
    known = objects.catalogue.classes.get(name) if objects.catalogue else None
    return Participant(name, known.labels if known else (), objects.sizes[name])


def other_classes(objects: Objects) -> list[str]:
    """The classes that scenes show beside the player; none if there is no player."""
    if not objects.catalogue or not objects.player:
        return []
    players = objects.labels(objects.player)
    names = (name for name in objects.catalogue.classes if name not in objects.grids)
    return [name for name in names if not players & objects.labels(name)]
