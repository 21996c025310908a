"""Hiding secrets and paths in what is shown to others, such as an environment's keywords."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

MASK = "***"
_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|passcode|credential|authori[sz]ation|bearer|cookie|signature"
    r"|(api|access|private|license|auth|session|hmac|ssh)(key|id)"
    r"|\b(keys?|auth|oauth|creds?|pass|pwd?|pin|sig|jwt)\b"
)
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
_TIGHT_ASSIGNMENT = re.compile(r"""([\w-]+):(?=([^\s&;,"'/][^\s&;,"']*))""")
PATH_START = r"""(?:^|(?<=[\s=,;:"'])|(?<=://)|(?<=:///))"""
"""The places in a text at which a path may begin, as in `--level=/a/b` and `sqlite:////a/b`."""
_FOLDERS = re.compile(PATH_START + r"""(?:~|[A-Za-z]:)?(?:[/\\][^/\\\s,;:"']+)+(?=[/\\])""")
_ABSOLUTE_PATH = re.compile(r"(/[^/\s]+/|~[/\\]|[A-Za-z]:[/\\]|file://)\S")
_SMALL = 1000
"""A number under this is a count, such as `num_keys`, and no secret."""


def masked(content: Any, keywords: Any = None) -> Any:
    """A copy of a text or of JSON-like content, with `MASK` for each secret and absolute path.

    A text may end in a JSON object, as an environment's title does. A text such as an error
    message may also quote the secrets of `keywords`, in any form.
    """
    if isinstance(content, dict):
        return {
            masked(name): MASK if _is_secret(name, value) else _masked_value(value, keywords)
            for name, value in content.items()
        }
    if isinstance(content, list | tuple):
        values = [_masked_value(value, keywords) for value in content]
        for index, (name, value) in enumerate(pairwise(content), 1):
            # A name and its value, as in headers, or a flag and its value on a command line.
            is_name = len(content) == 2 or re.fullmatch(r"--?[\w-]+", str(name))
            if is_name and _is_secret(name, value):
                values[index] = MASK
        return values
    if not isinstance(content, str):
        return content
    for secret in sorted(_hidden_values(keywords, masked(keywords)), key=len, reverse=True):
        for spelling in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]):
            content = content.replace(spelling, MASK)
    return _masked_text(content)


def _masked_text(text: str) -> str:
    words, brace, rest = text.partition("{")
    try:
        keywords = json.loads(brace + rest)
    except ValueError:
        pass
    else:
        return _masked_text(words) + json.dumps(masked(keywords))
    if _ABSOLUTE_PATH.match(text) and not re.search(r"[:.] ", text):  # and is no sentence
        return f"{MASK}/" + _masked_text(re.split(r"[/\\]", text.rstrip("/\\"))[-1])
    secrets = [secret for pattern in _SECRET_TEXTS for secret in pattern.findall(text)]
    return _without(text, secrets + _secret_values(text, _ASSIGNMENT, _FLAG))


def _masked_value(value: Any, keywords: Any) -> Any:
    """Mask a part of a dict or a list. A text there also loses the secret of `name:secret`, which
    elsewhere is an environment's id, and the folders of the paths within it."""
    if not isinstance(value := masked(value, keywords), str):
        return value
    return _FOLDERS.sub(MASK, _without(value, _secret_values(value, _TIGHT_ASSIGNMENT)))


def _secret_values(text: str, *patterns: re.Pattern[str]) -> list[str]:
    """The secrets in a text, by `patterns` that each find a name and its value."""
    found = (pair for pattern in patterns for pair in pattern.findall(text))
    return [value for name, value in found if _is_secret(name, value)]


def _without(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _is_secret(name: Any, value: Any) -> bool:
    if value is None or (isinstance(value, int | float) and abs(value) < _SMALL):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]", " ", str(name)).lower().strip()
    if _COUNT_NAME.search(words) and re.fullmatch(r"[\d.]+", str(value)):
        return False
    if _is_plain(value):  # `keys` and `key_color` are then a keyboard's, or a door's
        words = re.sub(r"^(keys\b|key )", "", words)
    return bool(_SECRET_NAME.search(words))


def _is_plain(value: Any) -> bool:
    """Whether a value holds only short words and small numbers."""
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return bool(re.fullmatch(r"[A-Za-z]{0,10}|[\d.]{1,3}", str(value)))


def _hidden_values(content: Any, shown: Any) -> Iterator[str]:
    """The texts and numbers in `content` that its masked copy `shown` does not show."""
    if isinstance(content, dict | list | tuple):
        values = list(content.values() if isinstance(content, dict) else content)
        copies = list(shown.values() if isinstance(shown, dict) else shown)
        if shown == MASK:
            copies = [MASK] * len(values)
        for value, copy in zip(values, copies, strict=False):
            yield from _hidden_values(value, copy)
    elif str(content) and str(content) != str(shown):
        yield str(content)
