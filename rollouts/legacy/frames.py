"""Whether a new run may start from one that was made before version 5 of run.json."""

from dataclasses import replace

import numpy as np

from rollouts.envs.environments import EnvSettings, make_env
from rollouts.envs.pictures import Pictures, as_frame, find_wrapper, picture_part


def legacy_changes_frames(settings: EnvSettings) -> bool:
    """Whether a `legacy` run reads other frames from this environment than a new run does."""

    def frame_of_noise(legacy: bool) -> np.ndarray:
        with make_env(replace(settings, legacy=legacy)) as env:
            pictures = find_wrapper(env, Pictures)
            space = picture_part((pictures.env if pictures else env).observation_space)
        noise = np.random.default_rng(0).integers(2, size=space.shape).astype(space.dtype)
        return pictures.layout.frame(noise) if pictures else as_frame(noise)

    return not np.array_equal(frame_of_noise(legacy=True), frame_of_noise(legacy=False))
