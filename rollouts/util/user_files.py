"""Lists that belong to the user and to no run, kept with one JSON object on each line."""

import json
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

HOME_VARIABLE = "OPTIONCHAIN_HOME"
"""The environment variable that names another folder for the lists."""

Entry = dict[str, str]


class UserList:
    """One list. Where its file cannot be written, entries are kept in an environment variable,
    so that they hold for this process and for those that it starts."""

    def __init__(self, name: str) -> None:
        self._name, self._variable = name, f"OPTIONCHAIN_UNSAVED_{name.upper()}"

    @property
    def path(self) -> Path:
        folder = os.environ.get(HOME_VARIABLE) or user_state_path("optionchain", appauthor=False)
        return Path(folder, f"{self._name}.jsonl")

    def entries(self) -> list[Entry]:
        """All entries, the oldest first. A damaged line is passed over."""
        lines = os.environ.get(self._variable, "").splitlines()
        with suppress(OSError):
            lines = self.path.read_text("utf-8-sig", errors="replace").splitlines() + lines
        entries = []
        for line in lines:
            with suppress(ValueError):
                entries.append(json.loads(line))
        return [entry for entry in entries if isinstance(entry, dict)]

    def add(self, entry: Entry) -> None:
        """Append an entry, unless it is listed. One short append needs no lock."""
        if entry in self.entries():
            return
        line = json.dumps(entry) + "\n"
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(line)
        except OSError:
            os.environ[self._variable] = os.environ.get(self._variable, "") + line
