"""The docs' examples and command lines, run with the stored run in place of Breakout's."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from conftest import ROOT, command
from test_version_1 import STORED_RUN

from benchmarks.command_line import build_parser as benchmark_parser
from benchmarks.students import PLAIN_GAIL
from optionchain.cli.arguments import COMMANDS, build_parser
from optionchain.report.standings import Headline, read_standings
from optionchain.run.configuration import SECTIONS
from optionchain.sweeps.results import read_results
from options import OptionChain, edge_kinds
from rollouts import open_rollouts
from rollouts.settings import DEFAULTS
from rollouts.storage.ledger import StepLedger

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RESULTS = ROOT / "docs" / "results.csv"
GAME_FLAGS = r"--(env|scheduler|max-steps|episodes) \S+|--names( [A-Z]\w+)+"
TESTED_ELSEWHERE = ("agents", "benchmarks", "environments", "objects", "recipes", "transfer")
STEPS = 300
MORE_FLAGS = {
    "evaluate": ("--episodes", 1),
    "record-rollouts": ("--run-dir", "runs/breakout"),
    "distill": ("--set", "distill.max_updates=20", "distill.variations=1"),
}


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def command_lines(page):
    found = re.findall(r"^python scripts/(\w+)\.py(.*)$", page.read_text(), re.MULTILINE)
    return [(name.replace("_", "-"), flags) for name, flags in found]


@pytest.fixture
def small(tmp_path, monkeypatch):
    """Runs a command line on the toy game, with little play and little fitting."""
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(STORED_RUN, tmp_path / "runs" / "breakout")
    shutil.rmtree(run / "edges" / "Ball-to-Reward")
    monkeypatch.setattr("optionchain.discovery.perception.Perception.review", lambda self: None)
    monkeypatch.setattr("optionchain.run.run.DEFAULT_STEPS", STEPS)

    def run_line(name, flags):
        words = shlex.split(re.sub(GAME_FLAGS, "", flags), comments=True)
        if name in ("train-edge", "discover-chain"):
            words += ["--max-steps", StepLedger(run / "ledger.json").spent + STEPS]
        elif name in ("evaluate", "distill", "record-rollouts"):
            words += ["--max-steps", STEPS if name != "record-rollouts" else 1000]
        outcome = command(name, *words, *MORE_FLAGS.get(name, ()))
        assert outcome.status == 0, outcome.err

    return run_line


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page):
    """Links and their headings, command lines, flags, settings, and files and names of code."""
    text = page.read_text()
    for target, anchor in re.findall(r"\[[^]\"]+\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (linked := page.parent / target if target else page).exists()
        assert not anchor or anchor in anchors(linked)
    for name, flags in command_lines(page):
        parser = benchmark_parser() if name == "benchmark" else build_parser(name, name)
        parser.parse_args(shlex.split(flags, comments=True))
    helps = "".join(build_parser(name, name).format_usage() for name in COMMANDS)
    known = {*re.findall(r"--[\w-]+", helps), "--changepoint-dir"}
    known |= set(re.findall(r"--[\w-]+", benchmark_parser().format_usage()))
    assert set(re.findall(r"`(--[\w-]+)", text)) <= known | {"--json", "--help"}
    settings = DEFAULTS.in_full(SECTIONS).values
    for section, name in re.findall(r"`(\w+)\.([a-z_]+)`", text):
        if section in settings and name not in ("py", "json"):
            assert name in settings[section] or hasattr(sys.modules[section], name)
    if page.name == "code.md":
        paths = [path for top in ROOT.glob("[!.]*/") for path in (top, *top.rglob("*"))]
        source = "".join(path.read_text("utf-8") for path in paths if path.suffix == ".py")
        for name in re.findall(r"`([\w./]+)`", text):
            if "/" in name or name.endswith(".py"):
                assert any(path.match(name.rstrip("/")) for path in paths), name
            elif name != "slow":
                assert re.search(rf"(def |class |^|\"){name.split('.')[-1]}\b", source, re.M), name


def table_rows(page):
    """The cells of each row of a page's tables, without their stars."""
    lines = re.findall(r"^\|(.*)\|$", page.read_text(), re.MULTILINE)
    return [[cell.strip(" *") for cell in line.split("|")] for line in lines]


@pytest.fixture(scope="module")
def standings():
    return {standing.label: standing for standing in read_standings([RESULTS])}


def test_the_table_of_games_gives_the_results_of_one_version(standings):
    assert len({row.version for row in read_results(RESULTS) if row.label == "default"}) == 1
    rows = table_rows(ROOT / "docs" / "benchmarks.md")
    games = [row for row in rows if len(row) == 10][2:]  # after the header and its rule
    assert {row[0]: row[1] for row in games} == {
        game.name: f"{game.mean:,.1f}" for game in standings["default"].games
    }
    names = {row[0] for row in games}
    assert {row[0]: row[1] for row in rows if len(row) == 2 and row[0] in names} == {
        game.name: f"{game.rows[0].mean:,.1f}" for game in standings["sticky"].games
    }


def test_the_ablation_gives_every_game_that_was_run_without_options(standings):
    rows = [row[:3] for row in table_rows(ROOT / "docs" / "benchmarks.md")]
    means = {game.name: game.mean for game in standings["with-options"].games}
    for game in standings["no-options"].games:
        assert [game.name, f"{means[game.name]:,.1f}", f"{game.mean:,.1f}"] in rows


@pytest.mark.parametrize("page", ["README.md", "docs/benchmarks.md"])
def test_the_headline_figures_are_those_of_the_results(page, standings):
    ours = standings["default"]
    rows = [row[:3] for row in table_rows(ROOT / page)]
    for agent in "optionchain", "DIAMOND", "EfficientZero", "Simulus", "BBF":
        found = Headline.of(ours.normalised() if agent == "optionchain" else ours.published(agent))
        assert [agent, f"{found.iqm_over_games.value:.3f}", str(found.above_human)] in rows


def test_the_benchmarks_plain_gail_is_the_one_that_the_manual_gives():
    assert f"`--set {' '.join(PLAIN_GAIL)}`" in (ROOT / "docs" / "distillation.md").read_text()


def test_the_plot_has_the_games_in_the_order_of_the_results(standings):
    """matplotlib writes each text as a comment, beside its outlines."""
    scores = standings["default"].normalised()
    texts = re.findall(r"<!-- (\w+) -->", (ROOT / "docs" / "atari100k.svg").read_text())
    games = [text for text in texts if text in scores]
    assert games == sorted(scores, key=lambda game: -scores[game].mean())


def test_the_page_on_the_method_has_a_row_for_each_kind():
    page = (ROOT / "docs" / "how-it-works.md").read_text()
    assert all(re.search(rf"^\|[^|]*`{form}`", page, re.MULTILINE) for form in edge_kinds)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if command_lines(page) and page.stem not in TESTED_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page, small, tmp_path):
    """Those of the pages that are left out have tests of their own, or need other packages."""
    if page.name == "extending.md":
        (tmp_path / "my_parts.py").write_text(examples(page))
    for name, flags in command_lines(page):
        small(name, flags)

    names = {}
    if page.name == "python.md":
        exec(examples(page), names)
        assert names["run"].edges == ["Action->Paddle", "Paddle->Ball"]
        assert names["states"].shape == (1000, 4)
        assert names["earned"].sum() > 0
        assert names["dataset"].soft_actions.shape == (2, 1000, 3)
    if page.name == "distillation.md":
        names["frames"] = list(open_rollouts(STORED_RUN / "rollouts").frames_at(np.arange(9)))
        exec(examples(page), names)
        assert names["probs"].shape == (2, 4)
    if page.name == "extending.md":
        del sys.modules["my_parts"]
        chain = OptionChain.load("runs/breakout")
        assert chain.multi_option("Paddle->Ball").model.form == "my_parts:Tanh"
        assert chain.multi_option("Paddle->Ball").model.get_parameters().std() > 0.8
        env, earned = chain.environment("Paddle->Ball"), []
        state, _ = env.reset(seed=0)
        for _ in range(400):  # follow the ball by the user's own state form
            state, reward, terminated, truncated, _ = env.step(1 + int(state[1]))
            earned.append(reward)
            state = env.reset()[0] if terminated or truncated else state
        assert 0.3 < max(earned) < 0.9


@pytest.mark.slow
def test_the_tutorial_runs_with_one_seed_and_few_steps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code, given = examples(ROOT / "docs" / "tutorial.md"), '(0, 1, 2), ("mpc", "ppo"), 10_000'
    assert given in code
    (tmp_path / "squash.py").write_text(code.replace(given, '(0,), ("mpc", "ppo"), 2400'))
    monkeypatch.syspath_prepend(tmp_path)
    means = import_module("squash").means
    assert means["mpc"][0] >= 7
    assert f"| ppo | {means['ppo'][0]:.1f} |" in capsys.readouterr().out
    assert "Each group's mean score against steps" in (tmp_path / "squash.html").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_script_and_an_example_that_parses(name):
    assert (
        f'run_command("{name}")' in (ROOT / "scripts" / f"{name.replace('-', '_')}.py").read_text()
    )
    parser = build_parser(name, "optionchain")
    assert COMMANDS[name].flags.example in parser.format_help()
    parser.parse_args(shlex.split(COMMANDS[name].flags.example))


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from optionchain.cli import main\n"
        "try: main(['train-edge', '--help'])\n"
        "finally: print(sorted({'numpy', 'torch', 'gymnasium', 'rich'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "--optimizer-form" in done.stdout
    assert done.stdout.endswith("[]\n")
