import re

import numpy as np
import pytest
from dumping import write_dump
from hypothesis import given
from hypothesis import strategies as st

from rollouts import UsageError
from rollouts.formats.dumps import MAX_LINE, MAX_OBJECTS, Dump, count_steps, read_dump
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


HABITS = [
    lambda text: text.replace("\t\n", "\n"),
    lambda text: re.sub(r"\.0\b", "", text),
    lambda text: text.replace("\n", "\n\n"),
    lambda text: "Run 3: positions\n" + text,
    str.rstrip,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\ufeff" + text,
]
NUMBERS = st.floats(-1e18, 1e18)
STEPS = st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS, st.integers(0, 17)), min_size=2, max_size=4)


def written(folder, steps):
    """The text of a dump of (row, col, attribute, action) steps, with no JSON file left."""
    table, count = np.array(steps), len(steps)
    actions, starts = table[:, 3].astype(int), np.arange(count) == 0
    tracks = Tracks(("Ball",), table[:, None, :2], table[:, None, 2], actions, starts)
    write_dump(folder / "dump.txt", Dump(tracks, np.zeros(count), 18))
    (folder / "dump.json").unlink()
    return (folder / "dump.txt").read_text()


def table_of(tracks):
    return np.column_stack([tracks.positions[:, 0], tracks.attributes, tracks.actions])


@given(STEPS, st.sets(st.integers(0, len(HABITS) - 1)))
def test_any_numbers_come_back_under_any_mix_of_habits(tmp_path_factory, steps, habits):
    folder = tmp_path_factory.mktemp("d")
    text = written(folder, steps)
    for habit in sorted(habits):
        text = HABITS[habit](text)
    np.testing.assert_allclose(table_of(read(folder, text).tracks), steps, 1e-15, 0.00501)
    assert count_steps(folder / "dump.txt") == len(steps)


@given(STEPS, st.integers(1, 30))
def test_a_cut_in_the_last_line_is_refused_or_loses_nothing(tmp_path_factory, steps, lost):
    folder = tmp_path_factory.mktemp("d")
    text = written(folder, steps)
    whole = table_of(read(folder, text).tracks)
    if lost <= len("0\t\n"):
        np.testing.assert_array_equal(table_of(read(folder, text[:-lost]).tracks), whole)
    else:
        with pytest.raises(UsageError, match=f"line {len(steps)}: .*cut off"):
            read(folder, text[:-lost])


@given(st.integers(0, len(CLEAN)), st.text(':.-e9 \t\n"\0B', max_size=6), st.integers(0, 9))
def test_any_edit_gives_finite_numbers_or_a_message(tmp_path_factory, at, new, lost):
    try:
        dump = read(tmp_path_factory.mktemp("d"), CLEAN[:at] + new + CLEAN[at + lost :])
    except UsageError as error:
        assert "dump.txt, line" in str(error)
    else:
        assert np.isfinite(dump.tracks.positions).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x" * (MAX_LINE + 1), "longer than the limit"),
        ("".join(f"B{k}:1 1 1\t" for k in range(MAX_OBJECTS + 1)), "more objects than the limit"),
        ("Ball:" + "1" * (MAX_LINE - 5), "expected"),
        (CLEAN.replace("45.5", "1e999"), "too large"),
        (CLEAN.replace("3.0", "1e30"), "action 1e30"),
    ],
    ids=range(5),
)
def test_limits(tmp_path, line, message):
    with pytest.raises(UsageError, match=f"line 3: .*{message}"):
        read(tmp_path, CLEAN + line)


@pytest.mark.parametrize(
    "change", ['"game_starts": [-1]', '"rewards": [1, 2]', '"num_actions": 2', '"game_ends": 1']
)
def test_notes_that_do_not_fit_are_refused(tmp_path, change):
    write_dump(tmp_path / "dump.txt", read(tmp_path, CLEAN))
    notes = tmp_path / "dump.json"
    notes.write_text(notes.read_text().replace("}", f", {change}}}"))
    with pytest.raises(UsageError, match=r"dump\.json"):
        read(tmp_path, CLEAN)


def test_a_name_that_a_spreadsheet_would_compute_is_not_written(tmp_path):
    tracks = read(tmp_path, CLEAN).tracks
    named = Tracks(("=1+1", "Ball"), *list(vars(tracks).values())[1:])
    with pytest.raises(UsageError, match="cannot name an object"):
        write_dump(tmp_path / "other.txt", Dump(named, np.zeros(2), 4))
