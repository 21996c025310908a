"""Hiding secrets and paths in what is shown to others, such as an environment's keywords."""

import json
import re
from collections.abc import Iterator
from typing import Any

MASK = "***"
_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|passcode|credential|authori[sz]ation|bearer|cookie|signature"
    r"|(api|access|private|license|auth|session)(key|id)|\b(keys?|auth|oauth|pass|pwd?|pin|sig|jwt)\b"
)
_SECRET_TEXTS = [
    re.compile(pattern)
    for pattern in (
        r"://([^\s/]+)@",  # a URL's user and password
        r"^([^\s:/@]+:[^\s/]+)@",  # the same, with no scheme
        r"\b(?:Bearer|Basic) ([\w.~+/=-]{8,})",
        r"\b((?:sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abps]-|AKIA|AIza|eyJ)[\w.-]{10,})",
    )
]
_ASSIGNMENT = re.compile(r"""([\w-]+)["']?(?:=|: )\s*["']?(?=([^\s&;,"']+))""")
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
            masked(name): MASK if _is_secret(name, value) else masked(value, keywords)
            for name, value in content.items()
        }
    if isinstance(content, list | tuple):
        if len(content) == 2 and _is_secret(*content):  # a name and its value, as in headers
            return [content[0], MASK]
        return [masked(value, keywords) for value in content]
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
    secrets += [value for name, value in _ASSIGNMENT.findall(text) if _is_secret(name, value)]
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _is_secret(name: Any, value: Any) -> bool:
    if value is None or (isinstance(value, int | float) and abs(value) < _SMALL):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]", " ", str(name)).lower()
    return bool(_SECRET_NAME.search(words))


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
