import json
import re
import shutil

import imageio.v3 as iio
import numpy as np
import pytest
import toy
from conftest import ENV, STEPS, command, contents, record, script
from test_version_1 import stored_run

from options import OptionChain
from rollouts import UsageError, open_rollouts
from rollouts.formats.dumps import read_tracks

BOTH_EDGES = ["Action->Paddle", "Paddle->Ball"]


def test_the_main_job_with_an_unquoted_arrow(trained):
    run, outcome = trained
    result = outcome.json
    assert result["edges"] == BOTH_EDGES
    assert result["env_steps"] == len(open_rollouts(run / "rollouts")) == STEPS
    assert result["objects"] == {"Paddle": {"size": [2, 10]}, "Ball": {"size": [2, 2]}}
    assert result["serves"] == {"Ball": toy.SERVE}
    assert [option["success_rate"] for option in result["options"]["Action->Paddle"]] == [1, 1, 1]
    bounces = result["options"]["Paddle->Ball"]  # few trials: test_options.py judges each one's aim
    assert all(one["success_rate"] == one["successes"] / one["trials"] for one in bounces)
    assert sum(one["successes"] for one in bounces) > sum(one["trials"] for one in bounces) / 2
    for words in ("Ball leaves up and left", "quotes", "Environment steps", "report.py --run-dir"):
        assert words in outcome.err
    assert {path.suffix for path in contents(run)} == {".json", ".npz", ".safetensors", ".csv"}
    versions = dict.fromkeys(("edge", "rewards", "settings", "run"), 5)
    versions |= {"rollouts": 4, "objects": 5}
    for path in run.rglob("*.json"):
        assert json.loads(path.read_text())["format_version"] == versions.get(path.stem, 1)


def untimed(run):
    """Its files, but for the seconds in the curves and in the timeline."""
    seconds = rb'(?m)"seconds": [\d.]+|(?<=\d,)[\d.]+(?=(,[^,\n]*){5}$)'
    timed = ("curve.csv", "timeline.json")
    return {p: re.sub(seconds, b"", c) if p.name in timed else c for p, c in contents(run).items()}


def test_the_same_seed_gives_the_same_chain_and_every_step_is_counted(
    trained, tmp_path, monkeypatch
):
    steps, step = [], toy.Rally.step

    def counted_and_blind(self, action):
        steps.append(action)
        return *step(self, action)[:4], {}

    monkeypatch.setattr(toy.Rally, "step", counted_and_blind)
    command("train-edge", "--env", ENV, "--run-dir", tmp_path, "--max-steps", STEPS)
    assert steps == open_rollouts(tmp_path / "rollouts").actions.tolist()
    assert untimed(tmp_path) == untimed(trained[0])


def test_evaluate_plays_well_and_changes_nothing(run_copy, tmp_path):
    before = contents(run_copy)
    flags = f'--run-dir "{run_copy}" --episodes 3 --video play.gif --json'
    result = script("evaluate", flags, tmp_path).json
    assert result["mean"] == np.mean(result["scores"]) >= 12  # a perfect game returns 13
    assert (result["distinct_games"], result["cut_short"]) == (3, 3)
    assert result["protocol"]["env"] == ENV
    assert contents(run_copy) == before
    clip = iio.imread(tmp_path / "play.gif")
    assert len(clip) > 500
    assert (clip[50, ..., :3] == (255, 255, 0)).all(axis=2).any()  # the ball's mark
    lower = command("evaluate", "--run-dir", run_copy, "--train-edge", "Action-", "--json").json
    assert (lower["edge"], len(lower["scores"])) == ("Action->Paddle", 10)
    assert lower["mean"] < 3


@pytest.mark.slow
def test_other_rules_and_other_names(tmp_path):
    env = "toy:RallySidewaysSticky-v0"
    flags = "--env", env, "--names", "Bat", "Puck", "--train-edge", "Bat->Puck", "--max-steps", 4000
    result = command("train-edge", "--run-dir", tmp_path, *flags, "--json").json
    assert result["edges"] == ["Action->Bat", "Bat->Puck"]
    assert result["serves"] == {"Puck": toy.SERVE}
    assert command("evaluate", "--run-dir", tmp_path, "--episodes", 2, "--json").json["mean"] >= 11


@pytest.mark.slow
def test_stage_by_stage_from_recorded_rollouts(tmp_path):
    recorded = script(
        "record_rollouts", f"--env {ENV} --out data --max-steps 2500 --json", tmp_path
    )
    assert recorded.json["steps"] == len(open_rollouts(tmp_path / "data")) == 2500
    shared = "--changepoint-dir run --record-rollouts data --json"
    focus = script("train_focus", f"--env {ENV} {shared}", tmp_path).json
    assert (focus["env_steps"], focus["edges"]) == (2500, [])
    reward = script("get_reward", f'--train-edge "Paddle->Ball" {shared}', tmp_path).json
    assert (reward["env_steps"], len(reward["rewards"])) == (2500, 2)  # charged once
    assert script("dump_focus", shared, tmp_path).json["steps"] == 2500

    tracks, env = read_tracks(tmp_path / "data"), toy.Rally()
    _, info = env.reset(seed=0)
    truth = [info["truth"]]
    for t, action in enumerate(tracks.actions[:-1]):
        _, _, over, _, info = env.step(action)
        assert over == tracks.starts[t + 1]
        if over:
            _, info = env.reset()
        truth.append(info["truth"])
    seen = np.stack([tracks.path(name) for name in ("Paddle", "Ball")], axis=1)
    right = np.isclose(seen, truth, rtol=0, atol=1, equal_nan=True).all(axis=2)
    assert (right.mean(axis=0) >= 0.995).all()  # a model can err where its object touches another
    assert np.nanmax(np.abs(seen - truth)) < toy.BAT_WIDTH / 2


def test_an_environment_module_in_the_working_folder_is_found(tmp_path):
    (tmp_path / "mine.py").write_text("import toy")
    flags = "--env mine:Rally-v0 --out data --max-steps 5 --json"
    assert script("record_rollouts", flags, tmp_path).json["steps"] == 5


def test_hype_folders_are_read_and_their_true_positions_are_not(run_copy, tmp_path):
    rollouts, frames = record(toy.Rally(), tmp_path / "ours", 150)
    hype = tmp_path / "hype"
    (hype / "0").mkdir(parents=True)
    for t, frame in enumerate(frames):
        iio.imwrite(hype / f"0/state{t}.png", frame)
    lines = [f"Ball:1.0 1.0 1.0\tAction:0.0 0.0 {action}.0\t\n" for action in rollouts.actions]
    (hype / "object_dumps.txt").write_text("".join(lines))
    for folder in (hype, rollouts.folder):
        flags = "--record-rollouts", folder, "--focus-dumps-name", "mine.txt"
        assert command("dump-focus", "--run-dir", run_copy, *flags).status == 0
    assert (hype / "mine.txt").read_text() == (rollouts.folder / "mine.txt").read_text()
    result = command("train-focus", "--run-dir", run_copy, "--record-rollouts", hype, "--json").json
    assert (result["env_steps"], result["edges"]) == (STEPS + 150, BOTH_EDGES)


def test_recording_a_trained_edge_is_free(tmp_path):
    run = stored_run(tmp_path)
    before = contents(run)
    flags = "--train-edge", "Paddle->Ball", "--max-steps", 700, "--out", tmp_path / "out"
    assert command("record-rollouts", "--run-dir", run, *flags, "--json").json["games"] == 2
    assert open_rollouts(tmp_path / "out").rewards.sum() >= 13
    assert contents(run) == before


def test_budgets_settings_and_staleness_over_several_commands(run_copy):
    def train(*flags):
        return command("train-edge", "--run-dir", run_copy, "--json", *flags)

    before = contents(run_copy)
    assert "budget is spent" in train("--max-steps", STEPS).err
    assert contents(run_copy) == before

    shutil.rmtree(run_copy / "edges" / "Action-to-Paddle")
    result = train("--train-edge", "Action->Paddle").json
    assert (result["edges"], result["stale_edges"]) == (["Action->Paddle"], ["Paddle->Ball"])
    assert STEPS < result["env_steps"] < STEPS + 1000  # a lower edge takes only what it needs
    with pytest.raises(UsageError, match='"Paddle->Ball" is stale'):
        OptionChain.load(run_copy).policy()

    extras = "--state-names", "Paddle", "--state-forms", "prox", "--num-stack", 2
    result = train("--max-steps", 6500, "--optimizer-form", "MPC", *extras).json
    assert (result["edges"], result["env_steps"]) == (BOTH_EDGES, 6500)
    assert train("--max-steps", 6700).json["env_steps"] == 6700
    assert OptionChain.load(run_copy).environment().observation_space.shape == (2 * (17 + 2),)
    assert command("evaluate", "--run-dir", run_copy, "--episodes", 1, "--json").json["mean"] >= 11


@pytest.mark.parametrize(
    ("env", "words"),
    [("toy:RallyDeaf-v0", "obeys its actions"), ("toy:RallyGhostBall-v0", "than by chance")],
)
@pytest.mark.slow
def test_no_cause_no_edge(tmp_path, env, words):
    outcome = command("train-edge", "--env", env, "--run-dir", tmp_path, "--max-steps", 4000)
    assert outcome.status == 2
    assert "No edge" in outcome.err
    assert words in outcome.err
    assert not list(tmp_path.rglob("edge.json"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--train-edge Paddle->Bal", ['object "Bal"', 'Did you mean "Ball"', '"Paddle->Ball"']),
        ("--train-edge Ball->Paddle", ['edge "Ball->Paddle"', '"Action->Paddle", "Paddle->Ball"']),
        ("--train-edge Moon-", ["quotes", '"Paddle->Ball"']),
        ("--train-edge Paddle", ["Tail->Head"]),
        ("--optimizer-form sgd", ['optimizer form "sgd"', '"mpc"']),
        ("--optimizer-form race", ["cannot train", "mpc"]),
        ("--model-form big", ['model form "big"', '"contact-planner"']),
        ("--model-form basic", ['"basic" does not fit "mpc"', '"contact-planner"']),
        ("--optimizer-form ppo --model-form population", ['does not fit "ppo"', '"basic"']),
        ("--optimizer-form PPO --behavior-policy egq", ["cannot explore", '"esp"']),
        ("--optimizer-form cmaes --behavior-policy esq", ["cannot explore", '"egp"']),
        ("--optimizer-form sac --train-edge Action->Paddle", ['"sac" cannot train']),
        ("--optimizer-form ppo --hindsight", ["needs dqn"]),
        ("--optimizer-form dqn --hindsight", ["a reward with a parameter"]),
        ("--optimizer-form dqn --state-names Ball --state-forms raw", ["--model-form image"]),
        ("--behavior-policy best", ['policy "best"', '"egq"']),
        ("--normalize", ['"mpc" plans', "--normalize"]),
        ("--load-weights", ["has not been trained"]),
        ("--optimizer-form nowhere:Mine", ['import the optimizer form "nowhere:Mine"']),
        ("--optimizer-form toy:Rally", ["subclass of Learner"]),
        ("--reward-form changepoint", ["does not fit", '"bounce"']),
        ("--state-names Ball --state-forms speed", ['form "speed"', '"vel"']),
        ("--state-names Moon --state-forms vel", ['"Moon"', '"Paddle"']),
        ("--state-names Action --state-forms feature", ["last_action"]),
        ("--state-forms vel", ["one form for each name"]),
        ("--num-stack 0", ["--num-stack"]),
        ("--env ALE/Brekout-v5", ["Unknown environment", "Breakout"]),
        ("--env nowhere:Game-v0", ["Unknown environment", "nowhere"]),
        ("--env a:b:c", ['"module:Id"']),
        ("--env Pendulum-v1", ["discrete"]),
        (f"--env {ENV} --sticky 0.25", ["ALE/"]),
        ("--max-steps 50", ["too small", "--max-steps"]),
        ("--names Bat bat", ['"bat" is taken']),
        ("--gpu 99", ["cuda:99", "--device cpu"]),
        ("--record-rollouts nowhere", ["no rollout folder nowhere"]),
        ("--net-params nowhere.json", ["nowhere.json does not exist"]),
    ],
)
def test_a_mistake_is_explained_before_anything_is_spent(tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    outcome = command("train-edge", *flags.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert [word for word in words if word not in outcome.err] == []
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_budget_too_small_to_show_a_bounce(tmp_path):
    outcome = script("train_edge", "--max-steps 200", tmp_path)
    assert outcome.status == 2
    assert "raise --max-steps" in outcome.err
    assert "Traceback" not in outcome.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("train-edge --env ALE/Pong-v5", f"made for {ENV}, not for ALE/Pong-v5"),
        ("evaluate --env ALE/Pong-v5", f"made for {ENV}, not for ALE/Pong-v5"),
        ("train-edge --names Bat Puck", "names its objects Paddle Ball"),
        ("evaluate --video play.mp4", ".gif"),
        ("dump-focus --focus-dumps-name rollouts.txt", "cannot name a focus dump"),
        ("dump-focus --focus-dumps-name ../up.txt", "cannot name a focus dump"),
        ("dump-focus --record-rollouts grey", "(48, 56, 1)"),
        ("record-rollouts --out grey", "not an empty folder"),
    ],
)
def test_a_mistake_leaves_a_run_as_it_was(tmp_path, monkeypatch, flags, words):
    run = stored_run(tmp_path)
    monkeypatch.chdir(tmp_path)
    record(toy.Rally(sideways=True), tmp_path / "grey", 5)
    before = contents(tmp_path)
    outcome = command(*flags.split(), "--run-dir", run)
    assert outcome.status == 2
    assert words in outcome.err
    assert contents(tmp_path) == before


def test_damaged_and_missing_runs(tmp_path):
    run = stored_run(tmp_path)
    (weights,) = run.glob("edges/Paddle-to-Ball/*.safetensors")
    weights.write_bytes(weights.read_bytes()[:100])
    assert f"{weights.name} is missing or damaged" in command("evaluate", "--run-dir", run).err
    shutil.rmtree(run)
    assert "There is no run" in command("evaluate", "--run-dir", run).err
