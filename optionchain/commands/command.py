"""The decorator that lets a command be called with its flags as keywords."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from optionchain.flags import Flags
from optionchain.run.request import listed
from options.play.threads import one_thread
from rollouts.util.trust import remember, trust

_FLAGS_THAT_NAME_CODE = (
    *("env", "objects", "edge_kinds", "policy"),
    *("optimizer_form", "model_form", "reward_form", "state_forms"),
)
"""The flags that take a `module:name`."""

P = ParamSpec("P")
F = TypeVar("F", bound=Flags)
R = TypeVar("R")


def command(flags_class: Callable[P, F]) -> Callable[[Callable[[F], R]], Callable[P, R]]:
    """Turn `function(flags)` into a function that takes the arguments of `flags_class`.

    So `evaluate(episodes=3)` runs the body of `evaluate` on `EvaluateFlags(episodes=3)`, with one
    thread for arithmetic.
    """

    def decorate(function: Callable[[F], R]) -> Callable[P, R]:
        @wraps(function)
        def run(*args: P.args, **keywords: P.kwargs) -> R:
            flags = flags_class(*args, **keywords)
            _trust_named_code(flags)
            with one_thread():
                return function(flags)

        # `help` and `inspect.signature` then show the keywords.
        result = inspect.signature(function).return_annotation
        signature = inspect.signature(flags_class).replace(return_annotation=result)
        vars(run)["__signature__"] = signature
        return run

    return decorate


def _trust_named_code(flags: Flags) -> None:
    """A `module:name` in a flag is the user's own choice, so runs may name it from now on."""
    trust(*listed(flags.trust or ()))
    for flag in _FLAGS_THAT_NAME_CODE:
        given = getattr(flags, flag, None)
        for name in given if isinstance(given, list | tuple) else [given]:
            if isinstance(name, str):
                remember(name)
