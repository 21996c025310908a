"""An environment's keywords, as the JSON text that a run stores: exact, and with no path."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from rollouts.errors import UsageError
from rollouts.util.masking import PATH_START
from rollouts.util.trust import has_module
from rollouts.util.user_files import UserList

_PATHS = UserList("paths")
_STAND_IN = re.compile(r"<path [0-9a-f]{16}>")
_NAME = re.compile(r"[^:]+:(?:[^\W\d].*|\w.*-v\d+)", re.DOTALL)
"""A module, and after its colon a Python name or a Gymnasium id."""
_TOP_FOLDER = re.compile(PATH_START + r"(?=((?:[A-Za-z]:)?[/\\][^/\\]+))")


def keywords_text(given: Mapping[str, Any] | str) -> str:
    """The JSON of `--env-kwargs`. Keywords that JSON would change are refused."""
    try:
        if isinstance(given, str):
            keywords = json.loads(given, object_pairs_hook=_without_repeats)
        else:
            keywords = dict(given)
        if not isinstance(keywords, dict):
            raise TypeError(f"It is a {type(keywords).__name__}")
        _check_plain(keywords, "env_kwargs")
        return json.dumps(keywords)
    except (RecursionError, TypeError, ValueError) as error:
        raise UsageError(
            f"--env-kwargs takes a JSON object, such as '{{\"mode\": 4}}'. {error}."
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f'The key "{name}" is given twice')
    return dict(pairs)


def _check_plain(value: Any, place: str) -> None:
    advice = "Change that, or give --env a function of yours that makes the game"
    if type(value) is dict:
        for name, part in value.items():
            if type(name) is not str:
                raise TypeError(f"{place} has the key {name!r}, and JSON has only str. {advice}")
            _check_plain(part, f"{place}[{name!r}]")
    elif type(value) is list:
        for index, part in enumerate(value):
            _check_plain(part, f"{place}[{index}]")
    elif type(value) not in (str, int, float, bool, type(None)):
        raise TypeError(
            f"{place} is a {type(value).__name__}, and JSON has only dict, list, str, int, float, "
            f"bool and None. {advice}"
        )


def by_name(text: str) -> str:
    """Keywords sorted by name, for comparing them. A dict among their values keeps its order."""
    return json.dumps(dict(sorted(json.loads(text).items())))


def names_in(text: str) -> list[str]:
    """The strings among keywords that could make a game import a module, as `module:Id` does."""
    return [value for value in texts_in(text) if _NAME.fullmatch(value) and has_module(value)]


def texts_in(text: str) -> list[str]:
    """List the strings of a JSON text, at any depth."""
    texts = []

    def collected(value: str) -> str:
        texts.append(value)
        return value

    _map_texts(text, collected)
    return texts


def _map_texts(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to each string of a JSON text, at any depth."""

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {change(name): changed(part) for name, part in value.items()}
        if isinstance(value, list):
            return [changed(part) for part in value]
        return change(value) if isinstance(value, str) else value

    return json.dumps(changed(json.loads(text)))


def without_paths(text: str) -> str:
    """Keywords with a stand-in for each text with an absolute path. The user's list keeps that."""

    def hidden(value: str) -> str:
        stand_in = f"<path {hashlib.sha256(ascii(value).encode()).hexdigest()[:16]}>"
        entry = {"stand_in": stand_in, "path": value}
        if not _holds_path(value) and entry not in known:
            return value
        _PATHS.add(entry)
        return stand_in

    known = _PATHS.entries()
    return _map_texts(text, hidden)


def _holds_path(value: str) -> bool:
    """Whether a text has an absolute path into a folder of this machine, as "/a/topic" has not."""
    return any(map(os.path.exists, _TOP_FOLDER.findall(value)))  # as that never raises


def with_paths(text: str) -> str:
    """The inverse of `without_paths`. A stand-in that this user has no path for stays."""
    if not _STAND_IN.search(text):
        return text
    paths = {entry.get("stand_in"): entry.get("path") for entry in _PATHS.entries()}
    return _map_texts(text, lambda value: paths.get(value) or value)


def check_paths_known(text: str) -> None:
    """Refuse keywords that still hold a stand-in, which no game could use."""
    for name, value in json.loads(text).items():
        if _STAND_IN.search(json.dumps([name, value])):
            raise UsageError(
                f'The environment\'s keyword "{name}" held a path, which a run folder does not '
                "keep. Give the keywords again with --env-kwargs. To train with another path than "
                "the first, start a new run with --from-run."
            )
