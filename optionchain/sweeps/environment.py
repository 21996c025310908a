"""Preparing a sweep's environment: its name in the table, its digest, and how to make it anew."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cloudpickle
import gymnasium as gym

from optionchain.run.display import say
from optionchain.sweeps.pair import Environment
from optionchain.sweeps.process import in_new_process
from optionchain.sweeps.sample import Sample, is_data, sample, sample_alone
from optionchain.sweeps.user_code import UserCode, file_digest, specs_of
from rollouts.envs.environments import EnvSettings
from rollouts.envs.recipe import SCRIPT, EnvRecipe
from rollouts.storage.keywords import by_name
from rollouts.supplied import INFO
from rollouts.util.digests import digest_of
from rollouts.util.masking import masked, texts_in

BUILT_IN = ("ALE/", "PettingZoo/", "OptionChain/")
"""Prefixes of the ids whose code the method's digest covers already."""
_OUR_MODULES = ("ale_py.", "rollouts.")


def prepare(settings: EnvSettings, plugins: Sequence[str]) -> Environment:
    """Find what a new process needs to make an environment, and all that this depends on.

    Any `plugins` that the calling script has defined are sent along with the environment.
    """
    env_id, in_order = settings.env_id, replace(settings, kwargs=by_name(settings.kwargs))
    title, files = masked(in_order.title), _named_files(settings.kwargs)
    is_registered_by_import = env_id.rpartition(":")[0] not in ("", *SCRIPT)
    specs = [] if is_registered_by_import else specs_of(env_id)
    recipe = EnvRecipe.with_specs(settings, specs, plugins)
    is_ours = all(str(spec.entry_point).startswith(_OUR_MODULES) for spec in recipe.specs)
    is_plain = not recipe.defined and settings.objects in (None, INFO)
    if env_id.startswith(BUILT_IN) and is_ours and is_plain:
        pickled, first, second = cloudpickle.dumps(recipe), Sample(), Sample()
    else:
        recipe, pickled, first, second = _sampled_twice(recipe, plugins)
    if first.play and second.play and first.play != second.play:
        say(
            f"{title} plays differently each time with one seed, so nothing tells whether it has "
            "changed, and no earlier row or run of it is reused. To have them reused, draw all its "
            "chance from self.np_random."
        )
    code = UserCode.of([env_id, in_order.keywords, recipe.specs], first.modules)
    state = sorted(first.state.items() & second.state.items())
    # A file that the samples have changed is the environment's output.
    unchanged = files & _named_files(settings.kwargs)
    data = {path.as_posix(): file_digest(path) for path, _ in unchanged}
    digest = digest_of([code.digest, first.play, second.play, state, data])
    play = first.play if first.play == second.play else ""
    return Environment(env_id, title, digest, code, pickled, play)


def has_changed(env: Environment) -> bool:
    """Whether an environment whose play repeats now plays otherwise than when it was prepared."""
    if not (env.recipe and env.play):
        return False
    now = _sample_in_new_process(env.recipe)
    return bool(now and now.play and now.play != env.play)  # a crash leaves no play


def _sampled_twice(
    alone: EnvRecipe, plugins: Sequence[str]
) -> tuple[EnvRecipe, bytes | None, Sample, Sample]:
    """Find a recipe that a new process can follow, and give it, its pickle and two samples.

    If there is none, the pickle is None, and the samples are taken in this process.
    """
    # If it cannot be made alone, it may be built on another id that the script has registered.
    with_others = EnvRecipe.with_specs(alone.settings, gym.registry.values(), plugins)
    for recipe in alone, with_others:
        try:
            pickled = cloudpickle.dumps(recipe)
        except Exception:  # it holds a lock or an open file, say
            break
        if first := _sample_in_new_process(pickled):
            return recipe, pickled, first, _sample_in_new_process(pickled) or Sample()
    here = partial(sample, alone.settings, is_alone=False)
    return with_others, None, here(), here()


def _sample_in_new_process(pickled_recipe: bytes) -> Sample | None:
    try:
        return in_new_process(partial(sample_alone, pickled_recipe))
    except ChildProcessError:  # each of its pairs will crash too, and be listed as failed
        return Sample()


def _named_files(keywords: str) -> set[tuple[Path, int]]:
    """Find the files that JSON `keywords` name, or whose folder they name, with their times.

    A name may be a part of a text, as in `--level=a.txt`. The working folder and those above it are
    left out, since they hold the sweep's runs.
    """
    files = set()
    for text in texts_in(keywords):
        for name in {text, *re.split(r"[\s=,;]|\w+://", text)}:
            with suppress(OSError, RuntimeError, ValueError):  # the text can be no path
                named = Path(name).expanduser()
                if not Path.cwd().is_relative_to(named.resolve()):
                    paths = filter(is_data, [named, *named.rglob("*")])
                    files |= {(path, path.stat().st_mtime_ns) for path in paths}
    return files
