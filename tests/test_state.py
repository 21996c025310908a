import numpy as np
import pytest
from dumping import write_dump

from options.state import EdgeState
from rollouts import GetState, UsageError, compute_minmax, get_edge, load_states
from rollouts.formats.dumps import Dump, read_dump
from rollouts.tracks import Tracks, look_ahead

NAN = np.nan
PADDLE = [(70, 10), (70, 12), (70, 16), (70, 16), (70, 13), (70, 40), (70, 41)]
BALL = [(NAN, NAN), (5, 5), (7, 8), (NAN, NAN), (11, 14), (30, 30), (31, 29)]
ACTIONS = [1, 2, 0, 3, 3, 1, 0]


@pytest.fixture
def folder(tmp_path):
    """Two games, of five steps and two."""
    starts = np.isin(np.arange(7), [0, 5])
    sightings = np.stack([PADDLE, BALL], axis=1)
    tracks = Tracks.from_sightings(["Paddle", "Ball"], sightings, np.array(ACTIONS), starts)
    write_dump(tmp_path / "focus_dumps.txt", Dump(tracks, np.zeros(7), 5))
    return tmp_path


HAND_WORKED = {
    ("Ball", "bounds"): [(0, 0), (5, 5), (7, 8), (7, 8), (11, 14), (30, 30), (31, 29)],
    ("Paddle", "prox"): [
        (-70, -10),
        (-65, -7),
        (-63, -8),
        (-63, -8),
        (-59, 1),
        (-40, -10),
        (-39, -12),
    ],
    ("Paddle", "xprox"): [[-10], [-7], [-8], [-8], [1], [-10], [-12]],
    ("Paddle", "vel"): [(0, 0), (0, 2), (0, 4), (0, 0), (0, -3), (0, 0), (0, 1)],
    ("Ball", "vel"): [(0, 0), (0, 0), (2, 3), (0, 0), (0, 0), (0, 0), (1, -1)],
    ("Paddle", "acc"): [(0, 0), (0, 0), (0, 2), (0, -4), (0, -3), (0, 0), (0, 0)],
    ("Ball", "feature"): [[0], [1], [1], [0], [1], [1], [1]],
    ("Action", "feature"): [[action] for action in ACTIONS],
    ("Action", "last_action"): np.eye(6)[[5, 1, 2, 0, 3, 5, 1], :5],
    ("Action", "prox"): [(0, 0), (5, 5), (7, 8), (7, 8), (11, 14), (30, 30), (31, 29)],
    ("Action", "vel"): np.zeros((7, 2)),
    ("Paddle", "full"): [(*position, 1) for position in PADDLE],
}


@pytest.mark.parametrize("part", HAND_WORKED, ids=" ".join)
def test_each_form(folder, part):
    states, resps = load_states(GetState("Ball", [part]), folder)
    np.testing.assert_array_equal(states, HAND_WORKED[part])
    assert resps.tolist() == [states.shape[1]]


def test_one_step_at_a_time_gives_the_same(folder):
    state = GetState("Ball", list(HAND_WORKED), num_actions=5)
    tracks = read_dump(folder / "focus_dumps.txt").tracks
    expected, resps = load_states(state, folder)
    for t in range(7):
        if tracks.starts[t]:
            state.reset()
        names = [*tracks.names, "Action"]
        vector, resp = state.get_state(
            {n: (*tracks.position(n)[t], tracks.attribute(n)[t]) for n in names}
        )
        np.testing.assert_array_equal(vector, expected[t])
        np.testing.assert_array_equal(resp, resps)


@pytest.mark.parametrize("length", [1, 3, 4, 7, 100])
def test_length_constraint_keeps_the_last_steps_unchanged(folder, length):
    state = GetState("Ball", list(HAND_WORKED))
    last, _ = load_states(state, folder, length_constraint=length)
    np.testing.assert_array_equal(last, load_states(state, folder)[0][-length:])


def test_minmax(folder):
    low, high = compute_minmax(GetState("Ball", [("Paddle", "bounds"), ("Ball", "vel")]), folder)
    assert (low.tolist(), high.tolist()) == ([70, 10, 0, -1], [70, 41, 2, 3])


def test_instances_come_in_numeric_order():
    step = {"Block10": (1, 10, 0), "Block2": (1, 2, 1), "Blocker1": (9, 9, 1), "Block0": (1, 0, 1)}
    forms = [("Block", "bin"), ("Block", "multibounds"), ("Block", "multifull")]
    vector, resp = GetState("Block", forms).get_state(step)
    assert vector.tolist() == [1, 1, 0, 1, 0, 1, 2, 1, 10, 1, 0, 1, 1, 2, 1, 1, 10, 0]
    assert resp.tolist() == [3, 6, 9]


def test_a_group_in_the_form_of_a_single_object_is_told_so():
    tracks = Tracks.from_sightings(["Coin0", "Coin1"], np.zeros((1, 2, 2)), [0], np.ones(1, bool))
    with pytest.raises(UsageError, match=r'"Coin" is a group.*multifull'):
        GetState("Coin", [("Coin", "bounds")]).get_states(tracks)


def test_a_stack_never_reaches_into_the_game_before(folder):
    state = EdgeState("Ball", (("Ball", "feature"), ("Paddle", "bounds")), 2, 5)
    states, resp = state.of(read_dump(folder / "focus_dumps.txt").tracks)
    columns = state.columns(resp, ("Paddle", "bounds"))
    assert columns.tolist() == [[1, 2], [4, 5]]
    assert states[:, columns[0, 1]].tolist() == [10, 10, 12, 16, 16, 40, 40]


def test_look_ahead_stops_at_a_game_end():
    later = look_ahead(np.arange(5.0), np.array([1, 0, 0, 1, 0], bool), 1)
    np.testing.assert_array_equal(later, [1, 2, NAN, 4, NAN])


def test_mistakes_name_the_choices(folder):
    with pytest.raises(UsageError, match=r'form "bound".*Did you mean "bounds".*"multifull"'):
        GetState("Ball", [("Ball", "bound")])
    with pytest.raises(UsageError, match=r'object "ball".*Did you mean "Ball".*"Paddle"'):
        load_states(GetState("Ball", [("ball", "vel")]), folder)
    with pytest.raises(UsageError, match="holds no rollouts"):
        load_states(GetState("Ball", [("Ball", "raw")]), folder)


def test_actions_that_a_state_cannot_hold_are_refused(folder):
    with pytest.raises(UsageError, match="Action 3 does not fit 3 actions"):
        load_states(GetState("Ball", [("Action", "last_action")], num_actions=3), folder)
    with pytest.raises(UsageError, match='no "Action" entry'):
        GetState("Ball", [("Action", "feature")]).get_state({"Ball": (1, 2, 1)})


def test_a_state_finds_its_objects_again_when_their_order_changes():
    state = GetState("Ball", [("Ball", "bounds")])
    assert state.get_state({"Ball": (1, 2, 1), "Paddle": (3, 4, 1)})[0].tolist() == [1, 2]
    assert state.get_state({"Paddle": (3, 4, 1), "Ball": (5, 6, 1)})[0].tolist() == [5, 6]


def test_edges():
    assert get_edge("A_B->C") == ("C", ["A", "B"])
    assert get_edge(" Paddle -> Ball ") == ("Ball", ["Paddle"])


@pytest.mark.parametrize("edge", ["", "Paddle", "Paddle-", "->Ball", "A->B->C", "A->A", "../A->B"])
def test_what_is_no_edge(edge):
    with pytest.raises(UsageError, match="edge"):
        get_edge(edge)
