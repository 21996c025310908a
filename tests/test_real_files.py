import io
import json
import pickle

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from conftest import ENV, command, contents
from test_version_1 import stored_run

from object_recognition.focus.model import check_net_params
from options import OptionChain
from rollouts import UsageError, open_rollouts
from rollouts.formats.dumps import read_dump
from rollouts.storage.files import read_arrays
from rollouts.storage.stages import loading_stage, save_stage

SETTINGS = (
    '{\n "layers": [\n  {"channels": 8, "kernel": 4, "stride": 4}\n ],\n "threshold": 1.0\n}\n'
)


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def settings(tmp_path, text):
    (tmp_path / "net.json").write_bytes(text.encode())
    return check_net_params(tmp_path / "net.json")


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SETTINGS.replace("\n", "\r\n"),
        "\n" + SETTINGS.replace("\n", "\n \n"),
        "Focus net [small], run {3}\n\n" + SETTINGS,
        SETTINGS.replace("1.0", "1").replace("8", "8.0").rstrip(),
        SETTINGS.replace("{\n", '{"format_version": 1,'),
    ],
)
def test_settings_as_people_save_them(tmp_path, text):
    layer = {"channels": 8, "kernel": 4, "stride": 4, "dilation": 1}
    assert settings(tmp_path, text) == {"layers": [layer], "threshold": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A title\n" + SETTINGS[:30], "line 4: not valid JSON"),
        (SETTINGS.replace("kernel", "kernal"), 'Did you mean "kernel"'),
        ('{"format_version": 2}', "format_version 2"),
        ("[" * 100_000, "not usable JSON"),
        (json.dumps({"layers": [{}] * 33}), "33 layers; the limit is 32"),
        ('{"layers": [{"channels": 1e9}]}', "1,000,000,000 channels .* limit is 1,024"),
        ('{"layers": [{"channels": 1024, "kernel": 99}]}', "weights; the limit is 20,000,000"),
        ('{"layers": [{"dilation": 9999}]}', "pixels .* limit is 1,024"),
    ],
    ids=range(8),
)
def test_settings_that_are_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=rf"net\.json.*{message}"):
        settings(tmp_path, text)


@pytest.mark.parametrize("protocol", [0, 2, 5, "torch"])
@pytest.mark.parametrize("read", [read_dump, read_arrays, check_net_params, OptionChain.load])
def test_a_pickle_is_called_one_and_never_loaded(tmp_path, protocol, read):
    path = given = tmp_path / "file.txt"
    if read == OptionChain.load:
        (path,) = (given := stored_run(tmp_path)).glob("focus/*.safetensors")
    buffer, trap = io.BytesIO(), Trap(tmp_path / "loaded")
    torch.save(trap, buffer) if protocol == "torch" else pickle.dump(trap, buffer, protocol)
    path.write_bytes(buffer.getvalue())
    with pytest.raises(UsageError, match=f"{path.name} .* it is a pickle"):
        read(given)
    assert not trap.path.exists()


def test_other_junk_is_not_called_a_pickle(tmp_path):
    (tmp_path / "a.npz").write_bytes(b"junk")
    with pytest.raises(UsageError, match="damaged: File is not a zip file"):
        read_arrays(tmp_path / "a.npz")


@pytest.mark.parametrize("stage", ["focus", "edges/Paddle-to-Ball"])
def test_one_flipped_bit_in_the_weights(tmp_path, stage):
    (weights,) = (stored_run(tmp_path) / stage).glob("*.safetensors")
    data = bytearray(weights.read_bytes())
    data[-100] ^= 1
    weights.write_bytes(data)
    with pytest.raises(UsageError, match=f"{weights.name} .* digest"):
        OptionChain.load(tmp_path / "run")


def test_weights_of_the_wrong_shape(tmp_path):
    path = stored_run(tmp_path) / "focus" / "objects.json"
    with loading_stage(path) as (content, arrays):
        save_stage(path, content, arrays | {"Ball.net.0.bias": np.zeros(3, np.float32)})
    with pytest.raises(UsageError, match=r"objects\.json.*Ball\.net\.0\.bias .* \(3,\), not \(16,"):
        OptionChain.load(tmp_path / "run")


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("run.json", {"format_version": 6}, "format_version 6"),
        ("edges/Ball-to-Reward/edge.json", {"format_version": 6}, "format_version 6"),
        ("edges/Ball-to-Reward/edge.json", {"weights": None}, "damaged"),
        ("focus/objects.json", {"format_version": 6}, "format_version 6"),
        ("focus/objects.json", {"objects": 3}, "damaged"),
        ("rollouts/rollouts.json", {"chunks": [7]}, "lists 7 steps"),
        ("rollouts/rollouts.json", {"chunks": "many"}, "damaged"),
    ],
)
def test_an_edited_run_is_refused_with_the_file(tmp_path, file, change, message):
    run = stored_run(tmp_path)
    edit(run / file, lambda content: content.update(change))
    with pytest.raises(UsageError, match=f"{(run / file).name}.*{message}"):
        OptionChain.load(run)
        open_rollouts(run / "rollouts")


@pytest.mark.parametrize(("side", "message"), [(8, "do not fit"), (10**6, "limit is 4096")])
def test_an_index_with_another_frame_size(tmp_path, side, message):
    folder = stored_run(tmp_path) / "rollouts"
    edit(folder / "rollouts.json", lambda index: index["spaces"].update(frame_shape=[side, 8, 3]))
    with pytest.raises(UsageError, match=message):
        next(open_rollouts(folder).frames())


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-14] ^= 1
    path.write_bytes(data)


def drop_a_line(path):
    path.write_text(path.read_text().split("\n", 1)[1])


def picture(*shape):
    return lambda path: iio.imwrite(path, np.zeros(shape, np.uint8))


@pytest.mark.parametrize(
    ("file", "harm", "words"),
    [
        ("0/state3.png", lambda path: path.unlink(), ["4 frames", "5 steps", "missing"]),
        ("0/state3.png", lambda path: path.write_bytes(path.read_bytes()[:90]), ["damaged"]),
        ("0/state3.png", flip_a_bit, ["damaged"]),
        ("0/state3.png", picture(84, 84), ["(84, 84, 1)", "(56, 48, 3)"]),
        ("0/state0.png", picture(84, 84), ["(84, 84, 1)", "(56, 48, 3)"]),
        ("0/state3.png", picture(8, 5000), ["8x5000", "limit"]),
        ("object_dumps.txt", drop_a_line, ["5 frames", "4 steps"]),
        (
            "object_dumps.txt",
            lambda path: path.write_text(path.read_text()[:-7]),
            ["line 5", "cut"],
        ),
    ],
)
def test_a_harmed_hype_folder_is_refused_and_nothing_is_lost(tmp_path, file, harm, words):
    run, hype = stored_run(tmp_path), tmp_path / "hype"
    command("record-rollouts", "--env", ENV, "--format", "hype", "--out", hype, "--max-steps", 5)
    (hype / "focus_dumps.txt").write_text("an earlier dump")
    harm(hype / file)
    before = contents(tmp_path)
    for name in ("dump-focus", "train-focus"):
        outcome = command(name, "--run-dir", run, "--record-rollouts", hype)
        assert outcome.status == 2
        assert [w for w in [(hype / file).name, *words] if w not in outcome.err] == []
    assert contents(tmp_path) == before
