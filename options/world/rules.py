"""`Rule`: a fact about a game; and the file in which a run keeps its rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from object_recognition.objects import Objects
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
    """How often the effect was seen to follow the cause."""
    rate: float = key("rate")
    """The share of the causes that the effect followed."""
    reward: float = key("reward", 0.0)
    """The mean of the game's rewards for one such event; 0 if it brings none."""


def save_rules(folder: RunFolder, objects: Objects, rules: Sequence[Rule]) -> None:
    content = {"identity": objects.identity, "labels": _labels(objects, rules), "rules": rules}
    write_json(folder.rules, content, VERSION)


def saved_rules(folder: RunFolder, objects: Objects) -> list[Rule] | None:
    """The run's rules. None if it has none stored, or if a name in them has changed its meaning."""
    if not folder.rules.exists():
        return None
    content = read_json(folder.rules, "identity", "labels", "rules", version=VERSION)
    with blaming(folder.rules):
        rules = [restored(Rule, rule) for rule in content["rules"]]
    is_same = content["identity"] == objects.identity
    return rules if is_same and content["labels"] == _labels(objects, rules) else None


def _labels(objects: Objects, rules: Sequence[Rule]) -> dict[str, list[int]]:
    """The labels of each of the objects that the rules name."""
    words = {
        word for rule in rules for word in re.split(r"\W|_", rule.edge + " " + rule.description)
    }
    return {name: sorted(objects.labels(name)) for name in objects.names if name in words}
