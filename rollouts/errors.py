"""The error that every layer raises for a user's mistake."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Something the user can put right. Commands print it and exit with status 2."""


class TooLittleData(UsageError):
    """Too few steps are recorded, or are left in the budget, to train an edge."""


def unknown(
    kind: str, name: object, choices: Iterable[str], shown: Iterable[str] | None = None
) -> UsageError:
    """Build the error for a name that is not among `choices`, suggesting the closest.

    If the choices are too many to list, give `shown`, which is listed in their place.
    """
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""
    listed = ", ".join(f'"{choice}"' for choice in shown or by_lower_case.values()) or "none"
    return UsageError(f'Unknown {kind} "{name}".{hint} Choices: {listed}.')
