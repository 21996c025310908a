"""Settings, from the command line and from Python; and the commands as functions."""

import inspect
import json
import subprocess
import sys
import tomllib
from dataclasses import asdict, dataclass

import numpy as np
import pytest
import toy
from conftest import ENV, ROOT, command, contents
from test_version_1 import STORED_EDGES, STORED_RUN, stored_run

import optionchain
from optionchain.cli.arguments import COMMANDS, build_parser
from optionchain.run.configuration import SECTIONS
from options import OptionChain, learning_algorithms, models
from options.kinds.bounce.settings import BounceSettings
from rollouts.settings import DEFAULTS
from rollouts.storage.keys import array, as_json, key, restored


def make_game():
    return toy.Rally()


def listed(*flags):
    return command("settings", *flags, "--json").json["values"]


def test_what_is_printed_is_every_setting_and_reads_back(tmp_path):
    text = command("settings", "--set", "bounce.miss_cost=8", "race.reviews=[0.25, 0.5]").out
    values = tomllib.loads(text)
    assert (values["bounce"]["miss_cost"], values["race"]["reviews"]) == (8, [0.25, 0.5])
    assert values["values"] == asdict(DEFAULTS[next(s for s in SECTIONS if s.section == "values")])
    assert text.split("\nmiss_cost = 8")[0].splitlines()[-1].endswith("[a number from 0]")
    (tmp_path / "all.toml").write_text(text)
    assert listed("--settings", tmp_path / "all.toml") == values


def test_every_section_is_listed():
    source = "".join(
        path.read_text(encoding="utf-8")
        for package in ("optionchain", "options", "rewards", "changepoint", "object_recognition")
        for path in (ROOT / package).rglob("*.py")
    )
    assert source.count('\n    section = "') == len({s.section for s in SECTIONS}) == len(SECTIONS)


@pytest.mark.parametrize(
    "text",
    [
        "[bounce]\nmiss_cost = 8\n",
        "\ufeff[bounce]\r\n\r\nmiss_cost = 8.0\r\n",
        "# Mine\n[Bounce]\nMISS_COST=8",
        "bounce.miss_cost = 8",
        '"bounce.miss_cost" = 8',
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    (tmp_path / "my.toml").write_bytes(text.encode())
    assert listed("--settings", tmp_path / "my.toml") == listed("--set", "bounce.miss_cost=8")


def test_set_overrules_the_file(tmp_path):
    (tmp_path / "my.toml").write_text("[bounce]\nmiss_cost = 8\ntimeout = 9")
    bounce = listed("--set", "bounce.miss_cost = 2", "--settings", tmp_path / "my.toml")["bounce"]
    assert (bounce["miss_cost"], bounce["timeout"]) == (2, 9)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--set bounce.mis_cost=8", 'Did you mean "bounce.miss_cost"'),
        ("--set bounse.miss_cost=8", 'Did you mean "bounce.miss_cost"'),
        ("--set bounce.discount=1.5", "bounce.discount must be a number from 0 up to 1, not 1.5"),
        ("--set bounce.timeout=2.5", "whole number"),
        ("--set bounce.timeout=True", "whole number"),
        ("--set bounce.miss_cost=1e999", "bounce.miss_cost must be"),
        ("--set race.reviews=[]", "a list"),
        ("--set bounce.miss_cost=high", "SECTION.NAME=VALUE"),
        ("--set bounce.miss_cost", "SECTION.NAME=VALUE"),
        ("--settings nowhere.toml", "nowhere.toml does not exist"),
        (f"--settings {ROOT / 'LICENSE'}", "line 1"),
    ],
)
def test_a_bad_setting_is_refused_before_any_step(tmp_path, flags, words):
    outcome = command("train-edge", "--env", ENV, "--run-dir", tmp_path / "run", *flags.split())
    assert outcome.status == 2
    assert words in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_settings_act_stay_with_the_run_and_leave_trained_edges_as_they_were(tmp_path):
    run = stored_run(tmp_path, without=STORED_EDGES)
    given = {"motion": {"trials": 4}, "motion.timeout": 7}
    result = optionchain.train_edge("Action->Paddle", run_dir=run, settings=given)
    assert [option["trials"] for option in result.options["Action->Paddle"]] == [4, 4, 4]
    saved = json.loads((run / "settings.json").read_text())
    assert saved["changes"] == {"motion": {"timeout": 7, "trials": 4}}
    assert saved["values"] == listed("--run-dir", run)

    budget = result.env_steps + 100
    changes = ["motion.timeout=9", "bounce.miss_cost=3"]
    optionchain.train_edge("Paddle->Ball", run_dir=run, set=changes, max_steps=budget)
    assert listed("--run-dir", run)["motion"]["trials"] == 4
    chain = OptionChain.load(run)
    assert chain.multi_option("Paddle->Ball").model.settings[BounceSettings].miss_cost == 3
    env = chain.environment("Action->Paddle")
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(7)] == [False] * 6 + [True]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_flags_are_its_functions_keywords(name):
    module, _, function = COMMANDS[name].function.partition(":")
    keywords = inspect.signature(getattr(__import__(module, fromlist="_"), function)).parameters
    flags = {action.dest for action in build_parser(name, name)._actions} - {"help", "json"}
    assert flags == set(keywords)


def test_a_function_gives_what_its_command_prints_and_prints_no_result(tmp_path, capsys):
    result = optionchain.evaluate(run_dir=str(STORED_RUN), episodes=1, max_steps=100)
    flags = "--run-dir", STORED_RUN, "--episodes", 1, "--max-steps", 100, "--json"
    assert capsys.readouterr().out == ""
    assert asdict(result) == command("evaluate", *flags).json
    assert result.mean == 2

    recorded = optionchain.record_rollouts(env=make_game, out=tmp_path, max_steps=5)
    assert (recorded.env, recorded.steps) == ("test_settings:make_game", 5)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"max_steps": 1.5}, "--max-steps must be a whole number"),
        ({"seed": -1}, "--seed must be"),
        ({"num_stack": "2"}, "--num-stack must be"),
        ({"env": lambda: toy.Rally()}, "top level of a module"),
        ({"settings": {"bounce": {"miss_cost": "8"}}}, "bounce.miss_cost must be a number"),
        ({"optimizer_form": learning_algorithms["mpc"], "model_form": models["basic"]}, "not fit"),
    ],
)
def test_a_function_raises_usage_error(tmp_path, keywords, words):
    run = stored_run(tmp_path)
    with pytest.raises(optionchain.UsageError, match=words):
        optionchain.train_edge("Paddle->Ball", run_dir=run, **keywords)
    assert contents(run) == contents(STORED_RUN)


def test_importing_the_package_is_quick():
    code = "import sys, optionchain; print({'numpy', 'torch', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
    assert all(callable(getattr(optionchain, name)) for name in optionchain.__all__)


def test_a_field_is_stored_under_its_key_whatever_its_name():
    @dataclass
    class Renamed:
        velocities: np.ndarray = array("drives")
        added_later: int = key("later", 3)

    assert as_json(Renamed(np.ones(1))) == {"drives": [1], "later": 3}
    back = restored(Renamed, {"drives": [1, 2]})
    assert (back.velocities.shape, back.added_later) == ((2,), 3)


def test_a_setting_without_its_section_is_shown_where_it_belongs():
    outcome = command("settings", "--set", "max_instances=8")
    assert outcome.status == 2
    assert '"proposals.max_instances"' in outcome.err
