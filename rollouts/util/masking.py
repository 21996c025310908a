"""Hiding secrets and paths in what is shown to others, such as an environment's keywords.

What is shown hides anything that may be a secret. What is stored must stay usable, so the rules for
a sure secret are narrower.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

MASK = "***"
_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|passcode|credential|authori[sz]ation|bearer|cookie|signature"
    r"|(api|access|private|license|auth|session|hmac|ssh)(key|id)"
    r"|\b(keys?|auth|oauth|creds?|pass|pwd?|pin|sig|jwt)\b"
)
_SURE_NAME = re.compile(
    r"\b(passw(or)?d|passphrase|api ?key)s?\b|\b(db|database|user|admin) pass$"
    r"|(passw(or)?d|passphrase|passcode|credentials?|authori[sz]ation|\b(creds|o?auth|jwt|pwd?))$"
    r"|(api|access|private|license|auth|session|hmac|ssh|client|secret) ?(key|token|secret)s?$"
)
_SURE_BARE_NAMES = ("token", "secret", "secrets", "pass", "pin")
_LIKELY_NAME = re.compile(r"(token|secret|\bpass)$")
_RANDOM_TEXT = re.compile(r"(?=[A-Za-z-]*\d)[A-Za-z\d+/=-]{16,}|[A-Za-z]{24,}")
_COUNT_NAME = re.compile(r"\b(max|min|num|n|count|len|length|limit|size|tokens)\b")
_SECRET_TEXTS = [
    re.compile(pattern)
    for pattern in (
        r"://([^\s/]+)@",  # a URL's user and password
        r"^([^\s:/@]+:[^\s/]+)@",  # a user and a password, with no scheme
        r"\b(?:Bearer|Basic) ([\w.~+/=-]{8,})",
        r"\b((?:sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abps]-|AKIA|AIza|eyJ)[\w.-]{10,})",
    )
]
_ASSIGNMENT = re.compile(r"""([\w-]+)["']?(?:=|: )\s*["']?(?=([^\s&;,"']+))""")
_FLAG = re.compile(r"""(?<!\S)(--?[\w-]+)\s+(?=("[^"]+"|'[^']+'|[^\s-]\S*))""")
_TIGHT_ASSIGNMENT = re.compile(r"""([\w-]+)["']?:["']?(?=([^\s&;,"'/][^\s&;,"']*))""")
PATH_START = r"""(?:^|(?<=[\s=,;:"'])|(?<=://)|(?<=:///))"""
"""The places in a text at which a path may begin, as in `--level=/a/b` and `sqlite:////a/b`."""
_FOLDERS = re.compile(PATH_START + r"""(?:~|[A-Za-z]:)?(?:[/\\][^/\\\s,;:"']+)+(?=[/\\])""")
_ABSOLUTE_PATH = re.compile(r"(/[^/\s]+/|~[/\\]|[A-Za-z]:[/\\]|file://)\S")
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')
_SMALL = 1000
"""A number under this is a count, such as `num_keys`, and no secret."""


def masked(content: Any, keywords: Any = None) -> Any:
    """A copy of a text or of JSON-like content, with `MASK` for each secret and absolute path.

    A text may end in a JSON object, as an environment's title does. A text such as an error
    message may also quote the secrets of `keywords`, in any form.
    """
    if not isinstance(content, str):
        return with_parts_changed(content, _masked_part, _is_secret)
    hidden = []

    def note(part: Any, is_secret: bool) -> None:
        if _masked_part(part, is_secret) != part:
            hidden.extend([str(part), *texts_in(json.dumps(part))])

    with_parts_changed(keywords, note, _is_secret)
    for secret in sorted(filter(None, hidden), key=len, reverse=True):
        for spelling in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]):
            content = content.replace(spelling, MASK)
    return _masked_text(content, _ASSIGNMENT, _FLAG)  # `name:value` is an environment's id here


def with_parts_changed(
    content: Any, change: Callable[[Any, bool], Any], is_secret: Callable[[Any, Any], bool]
) -> Any:
    """Copy JSON-like content, with `change(part, is_a_secret)` for each key and each plain value.

    A value for which `is_secret(name, value)` holds is one part, even if it is a list or a dict.
    """

    def changed(name: Any, value: Any) -> Any:
        if is_secret(name, value):
            return change(value, True)
        return with_parts_changed(value, change, is_secret)

    if isinstance(content, dict):
        return {change(name, False): changed(name, value) for name, value in content.items()}
    if isinstance(content, list | tuple):
        # A name and its value, as in headers, or a flag and its value on a command line.
        # The first of two may as well be an item, as in ["token", "coin"], so it is no bare name.
        names = [each if re.fullmatch(r"--?[\w-]+", str(each)) else "" for each in content]
        if len(content) == 2 and not names[0]:
            names[0] = f"item {content[0]}"
        return list(map(changed, ["", *names], content))
    return change(content, False)


def texts_in(text: str) -> list[str]:
    """List the strings of a JSON text, at any depth."""
    return [json.loads(each) for each in _JSON_TEXT.findall(text)]


def holds_sure_secret(text: str) -> bool:
    """Whether an unmistakable secret lies within a text, as in a URL with a password."""
    namings = _ASSIGNMENT, _FLAG, _TIGHT_ASSIGNMENT
    if any(is_sure_secret(*pair) for naming in namings for pair in naming.findall(text)):
        return True
    # Mere words have a secret's form in "Basic training" and "ssh://git@host".
    return any(not re.fullmatch(r"[A-Z]?[a-z_.-]+", secret) for secret in _secrets_in(text))


def is_sure_secret(name: Any, value: Any) -> bool:
    """Whether a value is unmistakably a secret, as that of `api_key` is and `door_key` is not."""
    if not _is_secret(name, value):
        return False
    words = _words_of(name)
    if words in _SURE_BARE_NAMES or _SURE_NAME.search(words):
        return True
    if _LIKELY_NAME.search(words) and isinstance(value, str) and not _is_plain(value):
        return True
    return any(map(_RANDOM_TEXT.search, texts_in(json.dumps(value))))


def _masked_part(part: Any, is_secret: bool) -> Any:
    if is_secret:
        return MASK
    if not isinstance(part, str):
        return part
    return _FOLDERS.sub(MASK, _masked_text(part, _ASSIGNMENT, _FLAG, _TIGHT_ASSIGNMENT))


def _masked_text(text: str, *namings: re.Pattern[str]) -> str:
    words, brace, rest = text.partition("{")
    with suppress(ValueError):
        keywords = json.loads(brace + rest)
        return _masked_text(words, *namings) + json.dumps(masked(keywords))
    if _ABSOLUTE_PATH.match(text) and not re.search(r"[:.] ", text):  # and is no sentence
        text = f"{MASK}/" + re.split(r"[/\\]", text.rstrip("/\\"))[-1]
    for secret in _secrets_in(text, *namings):
        text = text.replace(secret, MASK)
    return text


def _secrets_in(text: str, *namings: re.Pattern[str]) -> list[str]:
    """The secrets in a text: by their form, and by `namings`, which find a name and its value."""
    pairs = [pair for naming in namings for pair in naming.findall(text)]
    by_form = [secret for form in _SECRET_TEXTS for secret in form.findall(text)]
    return by_form + [value for name, value in pairs if _is_secret(name, value)]


def _is_secret(name: Any, value: Any) -> bool:
    if value is None or (isinstance(value, int | float) and abs(value) < _SMALL):
        return False
    words = _words_of(name)
    if _COUNT_NAME.search(words) and re.fullmatch(r"[\d.]+", str(value)):
        return False
    if _is_plain(value):  # `keys` and `key_color` are then a keyboard's, or a door's
        words = re.sub(r"^(keys\b|key )", "", words)
    return bool(_SECRET_NAME.search(words))


def _words_of(name: Any) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]", " ", str(name)).lower().strip()


def _is_plain(value: Any) -> bool:
    """Whether a value holds only short words and small numbers."""
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return bool(re.fullmatch(r"[A-Za-z]{0,10}|[\d.]{1,3}", str(value)))
