import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollouts import UsageError
from rollouts.dumps import Dump, read_dump, write_dump
from rollouts.tracks import Tracks

CLEAN = (
    "Paddle:72.0 45.5 1.0\tBall:50.0 31.0 1.0\tAction:0.0 0.0 3.0\t\n"
    "Paddle:72.0 43.5 1.0\tBall:50.0 31.0 0.0\tAction:0.0 0.0 0.0\t\n"
)


def read(tmp_path, text):
    (tmp_path / "dump.txt").write_bytes(text.encode())
    return read_dump(tmp_path / "dump.txt")


def test_the_written_text_is_hypes(tmp_path):
    sightings = np.array([[(72, 45.5), (50, 31)], [(72, 43.5), (np.nan, np.nan)]])
    tracks = Tracks.from_sightings(
        ["Paddle", "Ball"], sightings, np.array([3, 0]), np.array([True, False])
    )
    write_dump(tmp_path / "dump.txt", Dump(tracks, np.zeros(2), 4))
    assert (tmp_path / "dump.txt").read_bytes().decode() == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n" + CLEAN.replace("\n", "\n \t\n"),
        "Breakout: run 3\nSaved 2026-01-05 10:30\n" + CLEAN,
        CLEAN.replace("\t\n", "\n").rstrip(),
        CLEAN.replace(".0", ""),
        CLEAN.replace("\t", "    "),
        CLEAN.replace("\t", ";"),
        CLEAN.replace("72.0", "7.2e1"),
        re.sub(r"[^\t\n]+", r'"\g<0>"', CLEAN),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    tracks = read(tmp_path, text).tracks
    assert tracks.names == ("Paddle", "Ball")
    assert tracks.positions.tolist() == [[[72, 45.5], [50, 31]], [[72, 43.5], [50, 31]]]
    assert tracks.attributes.tolist() == [[1, 1], [1, 0]]
    assert tracks.actions.tolist() == [3, 0]
    assert tracks.starts.tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-6], r"line 2: expected"),
        (CLEAN[:-21], r"line 2: .*cut off"),
        ("Paddle:72.0 45.5\n" + CLEAN, r"line 1: expected"),
        (CLEAN.replace("45.5", "nan"), r"line 1: expected"),
        (CLEAN.replace(".", ","), r"line 1: expected"),
        (CLEAN.replace("Ball", "Paddle"), r"line 1: Paddle is listed twice"),
        (CLEAN.replace("3.0", "2.5"), r"action 2.5"),
        ("", r"no entries"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=rf"dump\.txt.*{message}"):
        read(tmp_path, text)


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 4))
def test_round_trip(tmp_path_factory, seed, steps, objects):
    rng = np.random.default_rng(seed)
    sightings = rng.integers(-500, 21000, (steps, objects, 2)) / 100
    sightings[rng.random((steps, objects)) < 0.3] = np.nan
    starts = np.append(True, rng.random(steps - 1) < 0.2)
    names = [f"Bloc{k}é" for k in range(objects)]
    tracks = Tracks.from_sightings(names, sightings, rng.integers(6, size=steps), starts)
    dump, path = (
        Dump(tracks, rng.integers(-1, 2, steps) / 2, 6),
        tmp_path_factory.mktemp("d") / "d.txt",
    )
    write_dump(path, dump)
    back = read_dump(path)
    np.testing.assert_equal(vars(back.tracks), vars(tracks))
    np.testing.assert_array_equal(back.rewards, dump.rewards)
    np.testing.assert_array_equal(back.tracks.path(names[0]), sightings[:, 0])


def test_notes_of_another_length_or_a_newer_version_are_refused(tmp_path):
    write_dump(tmp_path / "dump.txt", read(tmp_path, CLEAN))
    with pytest.raises(UsageError, match=r"4 steps, but dump\.json describes 2"):
        read(tmp_path, CLEAN * 2)
    (tmp_path / "dump.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="format_version 99"):
        read(tmp_path, CLEAN)
