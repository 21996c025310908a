"""Object names and the `Tail->Head` notation."""

import re
from collections.abc import Sequence
from itertools import product
from string import ascii_uppercase

from rollouts.errors import UsageError

ACTION = "Action"
"""The name of the object that holds the agent's action. Every chain starts from it."""

REWARD = "Reward"
"""The game's score, as the head of the last edge."""

RESERVED_NAMES = (ACTION, REWARD)

_NAME = re.compile(r"[^\W\d_][^\W_]*")


def get_edge(edge: str) -> tuple[str, list[str]]:
    """Split an edge into its head and its tails: `"A_B->C"` gives `("C", ["A", "B"])`."""
    left, arrow, right = str(edge).partition("->")
    head, tails = right.strip(), [tail.strip() for tail in left.split("_")]
    if not arrow or not all(_NAME.fullmatch(name) for name in [head, *tails]):
        raise UsageError(
            f'"{edge}" is not an edge. Write "Tail->Head", in quotes, or "A_B->Head" for '
            "several tails."
        )
    if len({head, *tails}) <= len(tails):
        raise UsageError(f'The edge "{edge}" names an object twice.')
    return head, tails


def edge_name(head: str, tails: Sequence[str]) -> str:
    """The inverse of `get_edge`."""
    return f"{'_'.join(tails)}->{head}"


def same_edge(a: str, b: str) -> bool:
    """Whether two edges have the same head and the same tails, in any order."""
    (head, tails), (other_head, other_tails) = get_edge(a), get_edge(b)
    return head == other_head and set(tails) == set(other_tails)


def edge_folder(edge: str) -> str:
    """A folder name for an edge that is legal on every system."""
    return edge_name(*get_edge(edge)).replace("->", "-to-")


def edge_of_folder(folder: str) -> str:
    """The inverse of `edge_folder`."""
    return folder.replace("-to-", "->")


def numbered_names(count: int, taken: Sequence[str], stem: str = "Object") -> list[str]:
    """Names for objects that have no role."""
    names = (f"{stem}{number}" for number in range(1, count + len(taken) + 1))
    return [name for name in names if name.lower() not in map(str.lower, taken)][:count]


def group_name(taken: Sequence[str]) -> str:
    """A name for a class that has no role. Numbers follow, so it ends in a letter."""
    letters = (each for length in range(1, 4) for each in product(ascii_uppercase, repeat=length))
    names = ("Group" + "".join(each) for each in letters)
    return next(name for name in names if name.lower() not in map(str.lower, taken))


def check_names(names: Sequence[str]) -> None:
    """Refuse object names that edges, dumps or folders could not hold."""
    taken = {name.lower() for name in RESERVED_NAMES}
    for name in names:
        if not _NAME.fullmatch(name):
            raise UsageError(
                f'"{name}" cannot name an object: use a letter, then letters or digits.'
            )
        if name.lower() in taken:
            raise UsageError(
                f'The name "{name}" is taken. Names must differ from each other, and from '
                f"{' and '.join(RESERVED_NAMES)}, by more than letter case."
            )
        taken.add(name.lower())
