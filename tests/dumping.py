"""Writing a whole dump at once. The commands write theirs a line at a time."""

import numpy as np

from rollouts.formats.dumps import writing_dump


def write_dump(path, dump):
    tracks = dump.tracks
    with writing_dump(path, tracks.names, dump.num_actions) as writer:
        for t, action in enumerate(tracks.actions):
            objects = np.column_stack([tracks.positions[t], tracks.attributes[t]])
            writer.add(objects, action, dump.rewards[t], tracks.starts[t], ended=False)
