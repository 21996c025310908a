"""`Rule`: a fact about a game; and the file in which a run keeps its rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from object_recognition.objects import Objects
from rollouts.errors import UsageError
from rollouts.storage.files import blaming, read_json, write_json
from rollouts.storage.keys import key, restored
from rollouts.storage.run_folder import RunFolder

VERSION = 1
"""The format of `rules.json`."""


@dataclass(frozen=True)
class Rule:
    """What follows a cause, such as a contact. A rule stands on the data, whether or not any option
    can bring it about."""

    edge: str = key("edge")
    """The objects in the rule, as `Tail->Head`. The chain need not have that edge."""
    form: str = key("form")
    """The kind of rule, such as "touch", "avoid" or "hit"."""
    description: str = key("description")
    count: int = key("count")
    """How often the cause brought the effect. Where causes compete, that is an estimate."""
    rate: float = key("rate")
    """The share of the causes that the effect followed."""
    reward: float = key("reward", 0.0)
    """The mean of the game's rewards for one such event; 0 if it brings none."""


def commonest_first(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: -rule.count)


class SavedRules(NamedTuple):
    rules: list[Rule]
    is_complete: bool
    """False if the rules were found without scenes, and so are only those that the edges state."""

    def updated(self, rules: list[Rule]) -> "SavedRules":
        """A copy, in which newer `rules` take the place of those that have the same edges."""
        others = [old for old in self.rules if old.edge not in [new.edge for new in rules]]
        return self._replace(rules=commonest_first(rules + others))


def save_rules(folder: RunFolder, objects: Objects, saved: SavedRules) -> None:
    """Write `rules.json`, with what the names in it mean."""
    content = {"objects": meanings(objects), "complete": saved.is_complete, "rules": saved.rules}
    write_json(folder.rules, content, VERSION)


def saved_rules(folder: RunFolder, objects: Objects) -> SavedRules | None:
    """The run's stored rules. None if they are of other objects, or if the file is missing or
    damaged: rules can always be found again."""
    try:
        content = read_json(folder.rules, "objects", "complete", "rules", version=VERSION)
        with blaming(folder.rules):
            rules = [restored(Rule, rule) for rule in content["rules"]]
    except UsageError:
        return None
    is_current = content["objects"] == meanings(objects)
    return SavedRules(rules, content["complete"]) if is_current else None


def meanings(objects: Objects) -> dict[str, Any]:
    """What the names of some objects mean, as JSON. A refitted focus model changes nothing here."""
    labels = {name: sorted(objects.labels(name)) for name in objects.names}
    return {"identity": objects.identity, "player": objects.player, "labels": labels}
