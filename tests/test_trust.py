"""Someone else's run runs no code that this user has not named."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
from conftest import command
from test_remembering import edit_json, interrupted
from test_version_1 import stored_run

import optionchain
from optionchain import UsageError
from options import OptionChain
from options.storage import load_edge, save_edge
from rollouts.util.user_files import HOME_VARIABLE

MODULE = """
from pathlib import Path

import toy

from options import edge_kinds

Path(__file__).with_suffix(".ran").touch()


def make(**keywords):
    return toy.Rally()


def bounds(tracks, name, target):
    return tracks.position(name)


class Kind(edge_kinds["changepoint"]):
    pass
"""
EDGE, NAME = "edges/Action-to-Paddle/edge.json", "theirs:make"
SHORT = {"episodes": 1, "max_steps": 5}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run that was passed on with the module `theirs`, in the working folder of a new user."""
    (folder := tmp_path / "passed on").mkdir()
    (folder / "theirs.py").write_text(MODULE)
    monkeypatch.chdir(folder)
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "home"))
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place not in ("", ".")])
    yield stored_run(folder, "student-v1")
    sys.modules.pop("theirs", None)


def has_run():
    return Path("theirs.ran").exists()


def as_in_a_new_process():
    sys.modules.pop("theirs", None)
    sys.path[:] = [place for place in sys.path if not Path(place, "theirs.py").exists()]


def set_env(run, **fields):
    edit_json(run / "run.json", lambda content: content["env"].update(fields))


@pytest.mark.parametrize(
    "line",
    [
        "evaluate --run-dir {run}",
        "evaluate --run-dir {run} --workers 2",
        "evaluate --run-dir {run} --env-kwargs {{}}",
        "train-edge --run-dir {run}",
        "discover-chain --run-dir {run}",
        "discover-chain --from-run {run} --run-dir new",
        "record-rollouts --run-dir {run} --out new",
        "sweep --from-run {run} --out new",
    ],
)
@pytest.mark.parametrize("fields", [{"env_id": NAME}, {"env_id": "theirs:CartPole-v1"}])
def test_no_command_makes_an_environment_that_only_the_run_names(run, line, fields):
    set_env(run, **fields)
    outcome = command(*(word.format(run=run) for word in line.split()))
    assert (outcome.status, has_run(), Path("new").exists()) == (2, False, False)
    assert f"--trust {fields['env_id']}" in outcome.err


def test_a_run_opens_and_is_reported_without_its_environment(run):
    set_env(run, env_id=NAME)
    shutil.rmtree(run / "rollouts")
    optionchain.write_report(run)
    chain = OptionChain.load(run)
    for use in (chain.make_env, chain.environment):
        with pytest.raises(UsageError, match=r"optionchain.trust\('theirs:make'\)"):
            use()
    assert not has_run()
    assert str(Path.cwd()) not in sys.path
    optionchain.trust(NAME)
    chain.make_env().close()
    assert has_run()


@pytest.mark.parametrize("flag", ["--trust", "--env"])
def test_a_name_that_was_given_once_holds_for_later_commands(run, flag):
    set_env(run, env_id=NAME)
    flags = "evaluate", "--run-dir", run, "--episodes", 1, "--max-steps", 5
    assert command(*flags, flag, NAME).status == 0
    as_in_a_new_process()
    Path("theirs.py").write_text(MODULE + "# edited\n")
    assert command(*flags).status == 0

    set_env(run, env_id="theirs:bounds")  # another function of that module
    assert "--trust theirs:bounds" in command(*flags).err


def test_a_function_of_an_imported_module_is_not_called(run):
    set_env(run, env_id="os:mkdir", kwargs='{"path": "made"}')
    with pytest.raises(UsageError, match="--trust os:mkdir"):
        optionchain.evaluate(run_dir=run)
    assert not Path("made").exists()


def test_keywords_cannot_make_a_trusted_function_import(run):
    sys.path.append(str(Path.cwd()))
    set_env(run, env_id="gymnasium:make", kwargs='{"id": "theirs:Rally-v0"}')
    with pytest.raises(UsageError, match="--trust theirs:Rally-v0"):
        optionchain.evaluate(run_dir=run, trust="gymnasium:make")
    assert not has_run()
    optionchain.evaluate(run_dir=run, env_kwargs={"id": "theirs:Rally-v0"}, **SHORT)
    optionchain.evaluate(run_dir=run, **SHORT)


def test_trust_follows_a_module_that_moves_but_not_another_of_its_name(run, tmp_path, monkeypatch):
    set_env(run, env_id=NAME)
    theirs, mine = Path.cwd(), tmp_path / "mine"
    mine.mkdir()
    (mine / "theirs.py").write_text(MODULE + "# my own\n")
    monkeypatch.chdir(mine)
    optionchain.trust(NAME)
    monkeypatch.chdir(theirs)
    as_in_a_new_process()
    moved = mine.rename(tmp_path / "moved")
    with pytest.raises(UsageError, match="not the one that you named"):
        optionchain.evaluate(run_dir=run)
    assert not has_run()
    monkeypatch.chdir(moved)
    optionchain.evaluate(run_dir=run, **SHORT)


@pytest.mark.parametrize(
    "change",
    [
        lambda edge: edge.update(kind=NAME),
        lambda edge: edge.update(model_form=NAME),
        lambda edge: edge["rewards"][0].update({"class": NAME}),
        lambda edge: edge["state"]["forms"].append(["Paddle", NAME]),
    ],
    ids=["kind", "model", "reward", "state form"],
)
def test_an_edge_imports_nothing_when_it_is_opened(run, change):
    save_edge(load_edge(run / EDGE), run / EDGE)  # in today's format
    edit_json(run / EDGE, change)
    for use in (OptionChain.load, optionchain.write_report):
        with pytest.raises(UsageError, match=f"--trust {NAME}"):
            use(run)
    assert not has_run()


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("settings.json", {"changes": {}, "edge_kinds": [NAME]}),
        ("run.json", {"discoveries": [{"optimizer_form": NAME}]}),
        ("run.json", {"discoveries": [{"reward_form": NAME}]}),
        ("run.json", {"env": {"env_id": "toy:Rally-v0", "objects": NAME}}),
        ("pending.json", {"job": f"discover-chain [('optimizer_form', '{NAME}')]"}),
    ],
)
def test_training_imports_nothing_that_the_run_remembers(run, file, content):
    old = json.loads((run / file).read_text()) if (run / file).exists() else {"format_version": 1}
    (run / file).write_text(json.dumps(old | content))
    with pytest.raises(UsageError, match=f"--trust {NAME}"):
        optionchain.discover_chain(run_dir=run)
    assert not has_run()


def test_a_run_of_several_agents_imports_nothing(run):
    interrupted(whole := Path("whole"), env="toy_agents:Tug")
    for file in whole.rglob("run.json"):
        set_env(file.parent, env_id=NAME)
    for line in ("discover-chain", "record-rollouts --out new"):
        assert f"--trust {NAME}" in command(*line.split(), "--run-dir", whole).err
    assert not has_run()


def test_a_class_that_the_users_own_code_brings_along_is_trusted(run):
    sys.path.append(str(Path.cwd()))
    edge = load_edge(run / EDGE)
    edge.kind = import_module("theirs").Kind(edge.settings)
    save_edge(edge, run / EDGE)
    as_in_a_new_process()
    assert type(OptionChain.load(run).edge("Action->Paddle").kind).__module__ == "theirs"


@pytest.mark.slow
def test_a_home_that_cannot_be_written_breaks_neither_a_command_nor_its_workers(run, monkeypatch):
    monkeypatch.setenv(HOME_VARIABLE, str(run / "run.json" / "home"))
    monkeypatch.setenv("OPTIONCHAIN_UNSAVED_TRUSTED", "")
    set_env(run, env_id=NAME)
    result = optionchain.evaluate(run_dir=run, trust=NAME, workers=2, episodes=2, max_steps=5)
    assert result.steps == [5, 5]


def test_only_a_name_with_a_module_can_be_trusted(run):
    for name in ("theirs", "thiers:make"):
        assert "names no module" in command("settings", "--trust", name).err
