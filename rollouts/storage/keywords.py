"""An environment's keywords as the JSON that a run stores: exact, and with no path or secret."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from rollouts.errors import UsageError
from rollouts.util.masking import (
    PATH_START,
    holds_sure_secret,
    is_sure_secret,
    texts_in,
    with_parts_changed,
)
from rollouts.util.trust import has_module
from rollouts.util.user_files import UserList

_PRIVATE = UserList("private")
_STAND_IN = re.compile(r'"<private [0-9a-f]{16}>"')
_HASH_ROUNDS = 200_000
"""A stand-in is a slow hash of its value, so that guessing the value from it is costly."""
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


def without_private(text: str) -> str:
    """Keywords with a stand-in for each sure secret, and for each text with an absolute path.

    The user's own list keeps what those stand for.
    """
    known = {entry.get("value"): entry.get("stand_in", "") for entry in _PRIVATE.entries()}

    def stored(part: Any, is_secret: bool) -> Any:
        value = json.dumps(part)
        if _STAND_IN.fullmatch(value) or not (is_secret or _is_private(part, value in known)):
            return part
        if value not in known:
            digest = hashlib.pbkdf2_hmac("sha256", value.encode(), b"optionchain", _HASH_ROUNDS)
            known[value] = f"<private {digest.hex()[:16]}>"
            _PRIVATE.add({"stand_in": known[value], "value": value})
        return known[value]

    return json.dumps(with_parts_changed(json.loads(text), stored, is_sure_secret))


def _is_private(part: Any, was_private: bool) -> bool:
    """Whether a text holds a secret, or an absolute path into a folder of this machine, as
    "/a/topic" does not. A path that `was_private` stays so when its folder is gone."""
    if not isinstance(part, str):
        return False
    folders = _TOP_FOLDER.findall(part)
    is_path = any(was_private or os.path.exists(each) for each in folders)  # noqa: PTH110
    return is_path or holds_sure_secret(part)


def with_private(text: str) -> str:
    """The inverse of `without_private`. A stand-in that this user has no value for stays."""
    values = {json.dumps(entry.get("stand_in")): entry.get("value") for entry in _PRIVATE.entries()}
    return _STAND_IN.sub(lambda found: values.get(found[0]) or found[0], text)


def withheld(text: str) -> list[str]:
    """Name the keywords that hold a stand-in."""
    keywords = json.loads(text).items()
    return [name for name, value in keywords if _STAND_IN.search(json.dumps([name, value]))]


def check_private_known(text: str) -> None:
    """Refuse keywords that still hold a stand-in, which no game could use."""
    if names := withheld(text):
        raise UsageError(
            f'The environment\'s keyword "{names[0]}" held a path or what looks like a secret, '
            "which a run folder does not keep. Give the keywords again with --env-kwargs. To "
            "train with another value than the first, start a new run with --from-run."
        )
