"""Objects' names in a run's stored JSON."""

import re
from collections.abc import Mapping
from typing import Any

_NOT_NAMES = ("form", "class", "change")
"""Keys of a reward whose text is optionchain's own, even if an object has the same name."""


class Renaming:
    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names

    def name(self, name: str) -> str:
        return self._names.get(name, name)

    def words(self, text: str) -> str:
        """Rename the objects in an edge's name, or in a sentence."""
        return re.sub(r"[^\W_]+", lambda word: self.name(word[0]), text)

    def edges_in(self, content: Any) -> Any:
        """Rename the objects in every text and every key of some JSON that is an edge's name."""
        if isinstance(content, dict):
            return {self.edges_in(key): self.edges_in(value) for key, value in content.items()}
        if isinstance(content, list):
            return [self.edges_in(value) for value in content]
        return self.words(content) if isinstance(content, str) and "->" in content else content

    def edge(self, content: dict[str, Any]) -> dict[str, Any]:
        """Rename the objects in the content of an `edge.json`."""
        content = self.edges_in(content)
        state, notes = content["state"], content["notes"]
        for key in ("head", "tail", "other_tails", "rewards"):
            content[key] = self._names_in(content[key])
        state["target"] = self.name(state["target"])
        state["forms"] = [[self.name(name), form] for name, form in state["forms"]]
        notes["settings"]["state_names"] = self._names_in(notes["settings"]["state_names"])
        for result in notes["race"]:
            result["strategy"] = self.words(result["strategy"])
        return dict(content)

    def rewards(self, content: dict[str, Any]) -> dict[str, Any]:
        """Rename the objects in the content of a `rewards.json`."""
        rewards = [
            self._names_in(reward) | {"description": self.words(reward["description"])}
            for reward in content["rewards"]
        ]
        return content | {"rewards": rewards}

    def transfer(self, content: dict[str, Any]) -> dict[str, Any]:
        """Rename the objects in the content of a `transfer.json`."""
        content = self.edges_in(content)
        for key in ("profiles", "looks"):
            content[key] = content[key] and {self.name(n): v for n, v in content[key].items()}
        return dict(content)

    def _names_in(self, content: Any) -> Any:
        if isinstance(content, dict):
            return {k: v if k in _NOT_NAMES else self._names_in(v) for k, v in content.items()}
        if isinstance(content, list):
            return [self._names_in(value) for value in content]
        return self.name(content) if isinstance(content, str) else content
