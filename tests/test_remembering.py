"""One experiment is never taken for another: what a run remembers, and what it does not hold."""

import json
import shutil
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_agents
from conftest import ENV, command, contents
from test_version_1 import STORED_RUN, stored_run

import optionchain
from optionchain import UsageError
from optionchain.commands.settings import list_settings
from optionchain.report.comparison import Evaluation, group_runs
from optionchain.report.saved_run import SavedRun
from optionchain.run.configuration import Configuration
from optionchain.run.request import RunRequest
from optionchain.run.run import open_run
from options.agent.settings import QUICKEST_PRECISION, ValueSettings
from rollouts.settings import Settings
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.keywords import names_in, with_private, without_private
from rollouts.storage.run_folder import Discovery, RunFolder
from rollouts.util.masking import masked
from rollouts.util.user_files import HOME_VARIABLE

LISTED = {"env": "toy:RallyListed-v0", "objects": "info"}
received = []


def any_keywords(**keywords):
    received.append(keywords)
    return gym.make("RallyListed-v0" if "gap" in keywords else "Rally-v0")


def pair_with_any_keywords(**keywords):
    return toy_agents.Tug()


def ctrl_c(*args, **keywords):
    raise KeyboardInterrupt


def interrupted(run, train=optionchain.discover_chain, **flags):
    """Give a command, and interrupt it as it begins to play."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("optionchain.run.run.play_randomly", ctrl_c)
        train(run_dir=run, max_steps=600, **flags)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.slow
def test_an_interrupted_run_goes_on_as_the_experiment_that_it_was(tmp_path):
    interrupted(tmp_path, no_options=True, optimizer_form="a2c", seed=3, **LISTED)
    result = optionchain.discover_chain(run_dir=tmp_path, max_steps=1000)
    assert result.edges == ["Action->Reward"]
    record = SavedRun.open(tmp_path).record
    assert (record.config.optimizer_form, record.seed) == ("a2c", 3)

    optionchain.discover_chain(run_dir=tmp_path, max_steps=1000, optimizer_form="ppo")  # no step
    assert RunFolder.open(tmp_path).discoveries == (Discovery(True, "a2c"),)


def test_every_agent_remembers_a_command_that_was_interrupted_in_the_first_turn(tmp_path):
    flags = {"no_options": True, "optimizer_form": "a2c", "set": ["values.discount=0.5"], "seed": 3}
    interrupted(tmp_path, env="toy_agents:Tug", **flags)
    first_job = (tmp_path / "pending.json").read_text()
    interrupted(tmp_path)
    assert (tmp_path / "pending.json").read_text() == first_job
    whole = AgentsFolder.find(tmp_path)
    for folder in map(whole.of, whole.agents):
        assert folder.discoveries == (Discovery(True, "a2c"),)
        assert list_settings(run_dir=folder.path).values["values"]["discount"] == 0.5


def test_a_run_of_version_4_that_was_interrupted_remembers_its_flags(tmp_path):
    interrupted(tmp_path, no_options=True, optimizer_form="a2c", **LISTED)
    edit_json(tmp_path / "run.json", lambda run: run.pop("discoveries"))
    assert RunFolder.open(tmp_path).discoveries == (Discovery(True, "a2c"),)


def test_a_run_with_options_cannot_become_the_ablation(tmp_path):
    interrupted(tmp_path, **LISTED)
    before = contents(tmp_path)
    with pytest.raises(UsageError, match="begun with options"):
        optionchain.discover_chain(run_dir=tmp_path, no_options=True)
    assert contents(tmp_path) == before


def test_the_layers_of_focus_models_outlast_an_interruption(tmp_path):
    interrupted(tmp_path, optionchain.train_focus, env=ENV, net_params={"threshold": 0.25})
    with open_run(RunRequest(tmp_path), "train-focus") as run:
        assert run.request.net_params["threshold"] == 0.25


def test_a_run_keeps_the_defaults_and_the_precision_that_it_began_with(tmp_path):
    interrupted(tmp_path, set=["bounce.miss_cost=8"], **LISTED)
    path, elsewhere = tmp_path / "settings.json", 48 - QUICKEST_PRECISION
    assert json.loads(path.read_text())["values"]["values"]["precision"] == QUICKEST_PRECISION
    old_defaults = {"discount": 0.95, "precision": elsewhere}
    edit_json(path, lambda saved: saved["values"]["values"].update(old_defaults))
    interrupted(tmp_path)
    kept = Configuration.of(RunRequest(), RunFolder.open(tmp_path))
    assert old_defaults.items() <= kept.settings.values["values"].items()
    assert kept.changes == {"bounce": {"miss_cost": 8}}  # so its checkpoints still fit

    todays = ValueSettings().discount
    for _ in range(2):
        interrupted(tmp_path, set=[f"values.discount={todays}"])
        assert json.loads(path.read_text())["changes"]["values"] == {"discount": todays}


def test_from_run_knows_its_very_source_wherever_that_is_moved(tmp_path):
    source, run = stored_run(tmp_path, "student-v1"), tmp_path / "new"
    interrupted(run, from_run=source)
    moved = source.rename(tmp_path / "moved")
    interrupted(run, from_run=moved)

    twin = shutil.copytree(moved, tmp_path / "twin")  # with the same identities
    edit_json(twin / "edges/Action-to-Paddle/edge.json", lambda e: e["notes"].update(seed=7))
    with pytest.raises(UsageError, match="was not started from"):
        optionchain.discover_chain(run_dir=run, from_run=twin)


@pytest.mark.parametrize(
    "line",
    [
        "discover-chain --from-run {old} --optimizer-form pop",
        "discover-chain --from-run {old} --record-rollouts {old}/nowhere",
        "train-edge --from-run {old} --train-edge Paddle->Bal",
        "train-edge --from-run {old} --train-edge Paddle->Reward --load-weights",
        "get-reward --from-run {old} --reward-form bonce",
        "train-edge {listed} --optimizer-form pop",
        "train-edge {listed} --optimizer-form ppo --model-form basci",
        "train-edge {listed} --state-names Ball",
        "train-edge {listed} --train-edge Paddle",
        "train-edge {listed} --load-weights",
        "get-reward {listed} --reward-form bonce",
        "discover-chain {listed} --tensorboard {old}/run.json",
        "discover-chain --env toy_agents:Tug --reward-form bonce",
    ],
)
def test_a_mistaken_flag_leaves_no_folder(tmp_path, line):
    words = line.replace("{listed}", "--env toy:RallyListed-v0 --objects info").split()
    flags = [word.format(old=STORED_RUN.with_name("student-v1")) for word in words]
    outcome = command(*flags, "--run-dir", tmp_path / "runs" / "new")
    assert outcome.status == 2
    assert not list(tmp_path.iterdir())


def test_a_student_whose_game_cannot_be_made_leaves_no_folder(tmp_path):
    teacher = stored_run(tmp_path)
    edit_json(teacher / "run.json", lambda run: run["env"].update(kwargs='{"colour": 1}'))
    with pytest.raises(UsageError, match="colour"):
        optionchain.distill("Action->Paddle", run_dir=teacher, out=tmp_path / "student")
    assert not (tmp_path / "student").exists()


def test_runs_that_differ_in_more_than_their_seeds_form_no_group():
    run = SavedRun.open(STORED_RUN)

    def seeded(seed, settings=run.top.settings, **folder):
        top = replace(
            run.top, record=replace(run.record, seed=seed), kind=type(run.top.kind)(settings)
        )
        return replace(run, edges=[*run.edges[:-1], top], folder=replace(run.folder, **folder))

    def together(a, b):
        return len(group_runs([(each, Evaluation("", ENV, 3.0)) for each in (a, b)])) == 1

    def with_keywords(text):
        return replace(run.folder.env, kwargs=text)

    def in_bits(bits):
        return Settings({"values": {"precision": bits}})

    assert together(seeded(0), seeded(1))
    assert together(
        seeded(0, env=with_keywords('{"a": 1, "b": 2}')),
        seeded(1, env=with_keywords('{"b": 2, "a": 1}')),
    )
    assert not together(seeded(0, in_bits(16)), seeded(1, in_bits(32)))
    begun_alike = [
        replace(each, folder=replace(run.folder, seed=0)) for each in map(seeded, (0, 1))
    ]
    assert not together(*begun_alike)
    for other in (
        seeded(1, discoveries=(Discovery(no_options=True),)),
        seeded(1, origin="another run"),
        seeded(1, net_params={"threshold": 0.25}),
        seeded(1, in_bits(QUICKEST_PRECISION)),  # beside a precision that is not known
        replace(seeded(1), user_kinds=["my_parts:Kind"]),
        replace(seeded(1), imports=["some rollouts"]),
    ):
        assert not together(seeded(0), other)


def test_keywords_reach_the_game_as_they_were_given(tmp_path):
    given = {"z": {"b": 1, "a": [1.0, True, None]}, "gap": float("nan"), "big": 10**30, "é": "/a/b"}
    interrupted(tmp_path, env=any_keywords, env_kwargs=given, objects="info")
    received.clear()
    interrupted(tmp_path, env_kwargs=dict(reversed(given.items())))
    assert {repr(keywords) for keywords in received} == {repr(given)}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"prizes": {0: 1.0}}, r"env_kwargs\['prizes'\] has the key 0"),
        ({"sizes": [(4, 4)]}, r"env_kwargs\['sizes'\]\[0\] is a tuple"),
        ({"scale": np.float64(2)}, "is a float64"),
        ({"levels": OrderedDict()}, "is a OrderedDict"),
        ({"level": Path("a")}, "Path"),
        ('{"a": 1, "a": 2}', '"a" is given twice'),
    ],
)
def test_keywords_that_json_would_change_are_refused(tmp_path, given, words):
    with pytest.raises(UsageError, match=words):
        optionchain.train_focus(run_dir=tmp_path / "run", env=any_keywords, env_kwargs=given)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("game", [any_keywords, pair_with_any_keywords])
@pytest.mark.parametrize("name", ["levels", "api_token"])
def test_a_path_or_a_secret_among_the_keywords_stays_with_the_user(
    tmp_path, monkeypatch, game, name
):
    value = [str(tmp_path / "one.txt")] if name == "levels" else tmp_path.name
    run, given = tmp_path / "run", {name: value}
    interrupted(run, env=game, env_kwargs=given)
    optionchain.write_report(run)
    assert not [name for name, data in contents(run).items() if tmp_path.name.encode() in data]
    assert (AgentsFolder.find(run) or RunFolder.open(run)).env.keywords == given

    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "another user"))
    with pytest.raises(UsageError, match=f'"{name}" held a path'):
        optionchain.discover_chain(run_dir=run, env=game, max_steps=600)
    interrupted(run, env=game, env_kwargs=given)


@pytest.mark.parametrize(
    "keywords",
    [
        {"api_key": "hunter22"},
        {"accessToken": "hunter22"},
        {"DB_PASSWORD": ["hunter22"]},
        {"server": {"login": {"auth": {"name": "hunter22"}}}},
        {"headers": [["X-Api-Key", "hunter22"]]},
        {"url": "https://ann:hunter22@example.org/levels"},
        {"url": "https://example.org/levels?mode=1&token=hunter22"},
        {"header": "Bearer hunter22"},
        {"model": "sk-hunter22hunter22"},
        {"level": "/home/hunter22/one.txt"},
        {"args": ["--token", "hunter22", "--fast"]},
        {"command": "server --password hunter22"},
        {"creds": "bob:hunter22"},
        {"variable": "API_KEY:hunter22"},
        {"keys": ["hunter22hunter22"]},
        {"wandb_key": "0a1b-hunter22-2c3d"},
        {"db_pass": "hunter22"},
        {"slack_token": "hunter22"},
        {"secret": "hunter22"},
        {"config": '{"token":"hunter22"}'},
        {"database": "sqlite:////home/hunter22/x.db"},
        {"flag": "--level=/home/hunter22/levels"},
    ],
)
def test_a_secret_is_masked_in_keywords_in_titles_and_in_messages(keywords):
    title = f"my:Game-v0 {json.dumps(keywords | {'mode': 4})}"
    assert "hunter22" not in f"{masked(keywords)} {masked(title)}"
    assert '"mode": 4' in masked(title)
    assert "hunter22" not in masked(f"{title} could not be made: {keywords!r}.", keywords)
    stored = without_private(text := json.dumps(keywords))
    assert "hunter22" not in stored and with_private(stored) == text
    assert without_private(stored) == stored


@pytest.mark.parametrize(
    "keywords",
    [
        {"door_key": "red", "obs_key": "image", "obs_keys": ["rgb", "camera_01_image_64x64"]},
        {"secret_room": "north", "pin_layout": "triangle", "pass_mark": 1000},
        {"token_positions": [[1, 2], [3, 4]], "key_position": [10.25, 3], "player_token": "red"},
        {"items": ["key", "door"], "loot": ["token", "coin"], "cookie": "chocolate"},
        {"args": "--door-key red obs_key=image", "mission": "Basic training"},
        {"terrain": "hf_pyramid_slope", "levels": "ssh://git@example.org/levels"},
    ],
)
def test_an_ordinary_keyword_is_stored(keywords):
    assert json.loads(without_private(json.dumps(keywords))) == keywords


@pytest.mark.parametrize("name", ["password_prod", "secrets", "db_pass", "api_key_2"])
def test_a_secret_is_withheld_wherever_its_name_says_so(name):
    assert "swordfish" not in without_private(json.dumps({name: "swordfish"}))


def test_a_withheld_keyword_is_named_once(capfd):
    for _ in range(2):
        RunRequest.of({"env_kwargs": {"arena_password": "swordfish", "door_key": "red"}})
    said = capfd.readouterr().err
    assert said.count('"arena_password"') == 1 and "door_key" not in said and "fish" not in said


def test_what_is_no_secret_is_not_masked():
    title = 'ALE/Pong-v5 {"num_keys": 3, "monkey": "red", "url": "https://example.org/a?b=c"}'
    assert masked(title) == title
    keywords = {"key_color": "red", "keys": ["up", "down"], "max_tokens": 4096}
    assert json.loads(without_private(json.dumps(keywords))) == keywords
    title = f"secret_maze:make {json.dumps(keywords)}"
    assert masked(title) == title


@pytest.mark.parametrize("form", ["sqlite:///{}", "file://{}", "--level={}", "a,{}", "run {} -v"])
def test_a_path_within_a_text_is_not_stored(tmp_path, form):
    text = json.dumps({"a": form.format(tmp_path), "url": "https://tmp/a", "topic": "/a/topic"})
    stored = without_private(text)
    assert tmp_path.name not in stored and "https://tmp/a" in stored and "/a/topic" in stored
    assert with_private(stored) == text


def test_a_keyword_names_code_only_with_a_name_or_an_id_after_its_colon():
    names = ["toy:Rally", "toy:Games/Rally-v0", "toy:2048-v0"]
    assert names_in(json.dumps({"a": [*names, "random:5", "time:10s", "http://a.org"]})) == names


def test_a_report_shows_no_secret(tmp_path):
    keywords = json.dumps({"token": "hunter22", "deaf": False})
    runs = [stored_run(tmp_path / name, "student-v1") for name in ("one", "two")]
    for run in runs:
        shutil.rmtree(run / "rollouts")
        edit_json(run / "run.json", lambda run: run["env"].update(kwargs=keywords))
    page = Path(optionchain.write_report(runs, episodes=1).out).read_text(encoding="utf-8")
    assert "could not be made" in page  # and the error quotes the keywords
    assert "hunter22" not in page
    assert tmp_path.name not in page
