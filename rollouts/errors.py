"""The error that every layer raises for a user's mistake."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Something the user can put right. Commands print it and exit with status 2."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> UsageError:
    """Build the error for a name that is not among `choices`, suggesting the closest."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""
    listed = ", ".join(f'"{choice}"' for choice in by_lower_case.values()) or "none"
    return UsageError(f'Unknown {kind} "{name}".{hint} Choices: {listed}.')
