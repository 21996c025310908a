"""Preparing a sweep's environment: its name in the table, its digest, and how to make it anew."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from optionchain.sweeps.pair import Environment
from optionchain.sweeps.process import in_new_process
from optionchain.sweeps.user_code import SCRIPT, UserCode, digest_of, specs_of
from optionchain.sweeps.user_data import Start, named_data, watch_start
from rollouts.envs.environments import EnvSettings
from rollouts.envs.recipe import EnvRecipe
from rollouts.storage.keywords import by_name
from rollouts.supplied import INFO
from rollouts.util.masking import masked

BUILT_IN = ("ALE/", "PettingZoo/", "OptionChain/")
"""Prefixes of the ids whose code the method's digest covers already."""


def prepare(settings: EnvSettings, plugins: Sequence[str]) -> Environment:
    """Find what a new process needs to make an environment, and all that this depends on.

    Any `plugins` that the calling script has defined are sent along with the environment.
    """
    in_order = replace(settings, kwargs=by_name(settings.kwargs))
    env_id = settings.env_id

    def prepared(specs: Sequence[EnvSpec], start: Start, pickled: bytes | None) -> Environment:
        roots = [env_id, in_order.keywords, specs]
        data = sorted(named_data(settings.kwargs, start.written).items())
        code = UserCode.of([roots, digest_of(data)], start.modules, start.read)
        return Environment(env_id, masked(in_order.title), code, pickled)

    is_registered_by_import = env_id.rpartition(":")[0] not in ("", *SCRIPT)
    alone = _recipe(settings, [] if is_registered_by_import else specs_of(env_id), plugins)
    is_ours = all(
        str(spec.entry_point).startswith(("ale_py.", "rollouts.")) for spec in alone.specs
    )
    has_detector = settings.objects not in (None, INFO)
    if env_id.startswith(BUILT_IN) and is_ours and not (alone.defined or has_detector):
        return prepared((), Start(), cloudpickle.dumps(alone))

    # If it cannot be made alone, it may be built on another id that the script has registered.
    with_others = _recipe(settings, gym.registry.values(), plugins)
    for recipe in alone, with_others:
        try:
            pickled = cloudpickle.dumps(recipe)
        except Exception:  # it holds a lock or an open file, say
            break
        try:
            start = in_new_process(partial(watch_start, pickled, settings.kwargs))
        except ChildProcessError:  # each of its pairs will crash too, and be listed as failed
            start = Start()
        if start:
            return prepared(recipe.specs, start, pickled)
    return prepared(with_others.specs, Start(), None)


def _recipe(settings: EnvSettings, specs: Iterable[EnvSpec], plugins: Sequence[str]) -> EnvRecipe:
    """Make a recipe with these registrations, and the script's definitions that they name."""
    specs = tuple(specs)
    script = vars(sys.modules["__main__"])
    defined = {}
    for part in settings.env_id, *plugins, *(str(spec.entry_point) for spec in specs):
        module, _, name = part.partition(":")
        if module in SCRIPT and (outermost := name.partition(".")[0]) in script:
            defined[outermost] = script[outermost]
    return EnvRecipe(settings, specs, defined)
