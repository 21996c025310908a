import base64
import html
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ENV, command, contents
from PIL import Image
from playwright.sync_api import sync_playwright
from test_version_1 import DATA, STORED_RUN, stored_run

from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.objects import Objects
from optionchain import evaluate, write_report
from optionchain.cli import text as cli_text
from optionchain.commands.evaluate import EvaluationResult
from optionchain.report import aggregates
from optionchain.report.comparison import Evaluation, group_runs
from optionchain.report.footage import Footage
from optionchain.report.graph import Graph
from optionchain.report.published import AGENTS, REFERENCES, Published, published_for
from optionchain.report.saved_run import SavedRun
from optionchain.report.scores import Estimate, Games, rate_interval
from optionchain.report.spending import Spending
from optionchain.sweeps.results import Row, add_row
from options.record import RaceResult, Student
from options.storage import load_edge, save_edge
from rollouts.envs.environments import EnvSettings
from rollouts.errors import UsageError
from rollouts.settings import DEFAULTS
from rollouts.storage.files import write_json
from rollouts.storage.recorder import Recorder
from rollouts.storage.run_folder import RunFolder
from rollouts.storage.steps import Step

HOSTILE = "<img src=//x onerror=alert(1)>$\\nope{$ {{ 7 }} é" + "W" * 60
FOLDER = "a&b $^$ é {{ 7 }}" + "W" * 60
MOTION, BOUNCE, TOP = "edges/Action-to-Paddle", "edges/Paddle-to-Ball", "edges/Ball-to-Reward"
CURVE = "env_steps,seconds,episodes,mean_reward,success_rate,contact_rate,game_score\n"
NO_EVIDENCE = {"observed": 0.02, "chance": 0.01, "z": 1.25, "significant": False}
STUDENT = Student("teacher", "soft", False, "basic", teacher_steps=12345, held_out={})


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def words(page):
    """What a reader sees of a page."""
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def verdict(edge, reason="the data show no more than chance"):
    tests = {"evidence": NO_EVIDENCE, "intervention": None, "identity": None}
    return {"edge": edge, "form": "changepoint", "kept": False, "reason": reason, **tests}


def copy_with_games(folder, scores, seed=0):
    """The stored run without its race, and with whole games of two blank steps and these scores."""
    left_out = shutil.ignore_patterns("rollouts", "curve.csv", "hypotheses.json")
    shutil.copytree(STORED_RUN, folder, ignore=left_out)
    edit(folder / TOP / "edge.json", lambda edge: edge["notes"].update(seed=seed, race=[]))
    spaces = RunFolder.open(folder).spaces
    recorder, frame = Recorder(folder / "rollouts", ENV, spaces), np.zeros(spaces.frame_shape, "u1")
    for score in scores:
        recorder.add(Step(frame, 0, 0.0, True, False, None))
        recorder.add(Step(frame, 0, score, False, True, None))
    recorder.flush()
    return folder


def fake_evaluation(patch, means):
    def play(*, run_dir, **flags):
        return EvaluationResult("", [means[run_dir]], means[run_dir], [], 1, 0, None, {})

    patch.setattr("optionchain.commands.report.evaluate", play)


def table(path, lines):
    """Each line has a label, an environment, a seed and a mean."""
    rows = [",".join(map(str, line)) for line in lines]
    path.write_text("\n".join(["label,env,seed,mean", *rows]))
    return path


def normalised_rows(label, by_game):
    """Lines for `table`, from each game's normalised scores."""
    for game, scores in by_game.items():
        low, high = REFERENCES[game].random, REFERENCES[game].human
        for seed, score in enumerate(scores):
            yield label, f"ALE/{game}-v5", seed, low + score * (high - low)


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """The stored run with hostile text in its files: `(folder, its files before, result)`."""
    run = shutil.copytree(STORED_RUN, tmp_path_factory.mktemp("report") / FOLDER)
    rejected = [verdict("Action->Ball", HOSTILE), verdict(f"Action_Paddle->{'W' * 60}")]
    write_json(run / "hypotheses.json", {"hypotheses": rejected, "message": HOSTILE})
    stages = [("Objects", 2500, 20), (HOSTILE, 500, 1.5), ("Objects", 2000, 10)]
    stages = [dict(zip(("name", "env_steps", "seconds"), s, strict=True)) for s in stages]
    write_json(run / "timeline.json", {"stages": stages})
    (run / MOTION / "curve.csv").unlink(missing_ok=True)
    (run / BOUNCE / "curve.csv").write_text(CURVE + "3000,1,4,0.1,0.25,,\n4000,2,9,0.5,0.75,1,\n")
    edit(
        run / BOUNCE / "edge.json", lambda e: e["notes"]["settings"].update(optimizer_form=HOSTILE)
    )
    return run, contents(run), write_report(run)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """The page of three seeds whose evaluation games score 2, 4 and 9."""
    root = tmp_path_factory.mktemp("seeds")
    runs = [copy_with_games(root / f"{FOLDER}{seed}", [0, 1], seed) for seed in range(3)]
    for run in runs:  # a game with a published score
        edit(run / "run.json", lambda content: content["env"].update(env_id="ALE/Pong-v5"))
    with pytest.MonkeyPatch.context() as patch:
        fake_evaluation(patch, dict(zip(runs, [2, 4, 9], strict=True)))
        write_report(runs, out=root / "seeds.htm")
    return root / "seeds.htm"


def test_the_page_tells_the_run_and_changes_nothing_else(reported):
    run, before, result = reported
    page = run / "report.html"
    assert (result.out, result.runs) == (str(page), [str(run)])
    after = contents(run)
    assert len(after.pop(page.relative_to(run))) < 2_000_000
    assert after == before
    text = words(page)
    for edge in SavedRun.open(run).edges:
        assert all(reward.describe() in text for reward in edge.rewards)
    for stats in load_edge(run / BOUNCE / "edge.json").stats:
        assert f"{stats.successes / stats.trials:.0%} {stats.successes} of {stats.trials}" in text
    assert not re.search(r"\b(pays?|paid)\b", text, re.IGNORECASE)
    assert "Paddle → Ball kept not tested by intervention" in text
    assert f"Action → Ball rejected {HOSTILE} Data: z = 1.2" in text
    assert "Objects 4,500 30" in text  # both of its turns
    assert text.count("while it was trained") == 1
    assert "Training games are cut short" in text


def test_clips_move_and_show_steps_at_which_their_rewards_are_given(reported):
    folder = reported[0]
    run, source = SavedRun.open(folder), (folder / "report.html").read_text(encoding="utf-8")
    rewards = [reward for edge in run.edges[:-1] for reward in edge.rewards]
    steps = [int(n.replace(",", "")) for n in re.findall(r"Rewarded at step ([\d,]+)", source)]
    for reward, step in zip(rewards, steps, strict=True):
        assert Footage.ending_at(step + 1, 20, run.rollouts, run.objects).rewarded(reward)[-1]
    clips = re.findall(r"data:image/webp;base64,([^\"]+)", source)
    assert len(clips) == len(rewards) + 1
    assert all(Image.open(io.BytesIO(base64.b64decode(clip))).n_frames > 1 for clip in clips)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("grid-v1", "100 tiles"),
        ("crowd-v1", "A crowd of"),
        ("pushing-v1", "Ball is pushed left by Paddle"),
        ("student-v1", "distilled from the teacher's edge"),
    ],
)
def test_a_page_is_written_for_each_sort_of_run(name, expected, tmp_path):
    write_report(DATA / name, out=tmp_path / "page.html")
    assert expected in words(tmp_path / "page.html")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_in_a_browser(reported, compared):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, problems, requests = browser.new_page(), [], []
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("request", lambda request: requests.append(request.url))
        for page, text in (reported[0] / "report.html", HOSTILE), (compared, FOLDER):
            tab.goto(page.as_uri())
            assert text in tab.inner_text("body")
            assert tab.locator("script, [onerror]").count() == 0
            images = tab.evaluate("[...document.images].map(i => [i.naturalWidth, i.alt])")
            assert len(images) > 8
            assert all(width and description for width, description in images)
            links = "[...document.links].filter(a => !document.querySelector(a.hash)).length"
            assert tab.evaluate(links) == 0
            for width in 1280, 390:
                tab.set_viewport_size({"width": width, "height": 800})
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert not problems
    assert len([url for url in requests if not url.startswith("data:")]) == 2


def test_seeds_get_an_interval_and_each_is_still_shown(compared):
    # The mean is 5 and the variance 13, and t is 4.303 for two degrees: 4.303 * sqrt(13 / 3).
    text = words(compared)
    assert "5 ± 8.96 evaluation score" in text
    assert all(f"Run {number} of 3" in text for number in (1, 2, 3))
    assert "20.6 , by OC-STORM" in text
    assert "shrunken frame" in text


def test_hand_worked_intervals_and_means():
    curves = Estimate.of(np.array([[1, 7], [3, 7]]))
    assert curves.mean.tolist() == [2, 7]
    assert curves.margin == pytest.approx([12.706, 0], abs=1e-3)
    assert Estimate.of([3]).margin is None
    assert rate_interval(20, 20) == pytest.approx((20 / (20 + 1.96**2), 1), abs=1e-4)
    games = Games(np.array([10, 96, 100]), np.array([1.0, 4, 8]), np.ones(3, bool))
    assert games.running_mean().tolist() == [1, 4, 6]
    assert games.last_scores().tolist() == [4, 8]


def test_only_seeds_of_one_experiment_form_a_group():
    run = SavedRun.open(STORED_RUN)

    def variant(**changes):
        top = replace(run.top, record=replace(run.record, **changes))
        return replace(run, edges=[*run.edges[:-1], top])

    others = [
        variant(),  # the same seed again
        variant(seed=2, max_steps=9000),
        variant(seed=3, config=replace(run.record.config, num_stack=9)),
        variant(seed=4, student=STUDENT),
        replace(variant(seed=5), folder=replace(run.folder, env=EnvSettings("Other-v0"))),
    ]
    games = Evaluation("", ENV, 3.0)
    groups = group_runs([(each, games) for each in (run, variant(seed=1), *others)])
    assert [len(group.runs) for group in groups] == [2, 1, 1, 1, 1, 1]
    assert groups[1].score.margin is None


def test_an_unfinished_game_is_left_out_and_a_cut_one_is_marked(tmp_path):
    spaces = RunFolder.open(STORED_RUN).spaces
    recorder, frame = Recorder(tmp_path, ENV, spaces), np.zeros(spaces.frame_shape, "u1")
    for reward, start, over in (1, 1, 0), (2, 0, 1), (5, 1, 0), (7, 1, 0):
        recorder.add(Step(frame, 0, reward, bool(start), bool(over), None))
    games = Games.of(recorder.read())
    assert (games.ends.tolist(), games.scores.tolist()) == ([2, 3], [3, 5])
    assert games.whole.tolist() == [True, False]


def test_the_best_published_score_depends_on_sticky_actions():
    assert published_for(EnvSettings("ALE/Breakout-v5")) == Published(414.1, "EfficientZero")
    assert published_for(EnvSettings("ALE/Breakout-v5", 0.25)).agent == "BBF"
    assert published_for(EnvSettings("ALE/Pong-v5", 0.25)) is None


def test_without_a_timeline_steps_follow_from_the_edges():
    run = SavedRun.open(STORED_RUN)
    first, second, third = (edge.record.env_steps for edge in run.edges)
    assert Spending.of(run).spans() == [(0, first, 0), (first, second, 1), (second, third, 2)]


def test_a_damaged_timeline_is_named(tmp_path):
    run = stored_run(tmp_path)
    write_json(run / "timeline.json", {"stages": [{"name": "Objects", "env_steps": "many"}]})
    with pytest.raises(UsageError, match=r"timeline\.json is damaged"):
        write_report(run)


def test_several_tails_get_an_arrow_each():
    run = SavedRun.open(STORED_RUN)
    motion, bounce, _ = run.edges
    bounce = replace(bounce, tails=("Wall", "Paddle"))
    graph = Graph.of(replace(run, edges=[motion, bounce], hypotheses=[]))
    assert [arrow.link.name for arrow in graph.arrows].count("Wall_Paddle->Ball") == 2
    assert list(graph.nodes) == ["Action", "Paddle", "Ball", "Wall"]


def test_a_student_with_a_race_and_a_run_that_is_taken_apart(tmp_path):
    run = copy_with_games(tmp_path / "run", [])

    def text():
        write_report(run, out=tmp_path / "page.html")
        return words(tmp_path / "page.html")

    edit(run / BOUNCE / "edge.json", lambda edge: edge["notes"].update(built_from="older"))
    edit(run / MOTION / "edge.json", lambda edge: edge.update(tallies=[]))
    below, top = load_edge(run / MOTION / "edge.json"), load_edge(run / TOP / "edge.json")
    race = RaceResult(HOSTILE, "new", [3, 4]), RaceResult(HOSTILE, "new", [])
    record = replace(top.record, built_from=(below.record.identity,), race=race, student=STUDENT)
    top = replace(top, tails=("Paddle",), record=record)
    save_edge(top, RunFolder.open(run).edge(top.name))
    shown = text()
    for expected in (
        "Paddle → Ball stale",
        f"{HOSTILE} chosen new 2 games 3.5",
        "besides the teacher's 12,345",
        "Its success was not measured",
        "holds no rollouts",
        "Times were not recorded",
    ):
        assert expected in shown
    shutil.rmtree(run / "edges")
    assert "No edge has been proposed" in text()
    for part in "focus", "rollouts":
        shutil.rmtree(run / part)
    assert "No objects have been found" in text()


def test_mistakes_are_refused_and_leave_the_old_page(tmp_path):
    run, page = copy_with_games(tmp_path / "run", []), tmp_path / "old.html"
    page.write_text("old")
    (tmp_path / "folder.html").mkdir()
    (run / BOUNCE / "curve.csv").write_text(CURVE + "3000,1,4,,,,\nmany,1,4,,,,\n")
    before = contents(tmp_path)
    for runs, out, cause in (
        ([run], run / "run.json", r"must end in \.html"),
        ([run], tmp_path / "folder.html", "is a folder"),
        ([], page, "needs a run"),
        ([tmp_path], page, "no run in"),
        ([run, run / ".." / "run"], page, "given twice"),
        ([run], page, r"curve\.csv, line 3"),
    ):
        with pytest.raises(UsageError, match=cause):
            write_report(runs, out=out)
    assert contents(tmp_path) == before


def test_runs_are_ranked_by_evaluation_and_not_by_training_games(tmp_path, monkeypatch):
    weak, strong = copy_with_games(tmp_path / "weak", [33]), copy_with_games(tmp_path / "best", [2])
    fake_evaluation(monkeypatch, {weak: 33, strong: 41})
    result = write_report([weak, strong])
    assert [(run.run_dir, run.mean) for run in result.ranking] == [
        (str(strong), 41),
        (str(weak), 33),
    ]
    text = words(weak / "report.html")
    assert text.index("41 evaluation score") < text.index("33 evaluation score")


def test_compared_runs_play_the_same_free_games(tmp_path):
    runs = [copy_with_games(tmp_path / str(seed), [], seed) for seed in range(3)]
    shutil.rmtree(runs[0] / "edges")
    before, page = [contents(run) for run in runs], tmp_path / "page.html"
    flags = "--episodes", 2, "--max-steps", 150, "--out", page, "--json"
    first, second, broken = command("report", "--run-dir", *runs, *flags).json["ranking"]
    expected = evaluate(run_dir=runs[2], episodes=2, max_steps=150).scores
    assert first["scores"] == second["scores"] == expected
    assert min(expected) > 0
    assert "no trained edge" in broken["problem"]
    assert broken["problem"] in words(page)
    assert [contents(run) for run in runs] == before


def test_many_classes_and_no_player(tmp_path, monkeypatch):
    run = copy_with_games(tmp_path / "run", [1])
    shutil.rmtree(run / "edges")
    shutil.rmtree(run / "rollouts")
    look = (8, 7), (0, 200, 0), (False, True)
    classes = {f"Object{n}": ObjectClass((n,), 1 + n % 3, *look) for n in range(40)}
    catalogue = replace(Catalogue.blank((84, 84), DEFAULTS), classes=classes, unnamed=3)
    objects = Objects(ModelCollectionDAG(), {}, "", catalogue=catalogue)
    monkeypatch.setattr(Objects, "load", lambda path: objects)
    write_report(run)
    text = words(run / "report.html")
    assert "Object2 A class of up to 3: green, 8x7, moves sideways" in text
    assert "No player was found" in text
    assert "3 rarer classes" in text
    assert list(Graph.of(SavedRun.open(run)).nodes) == ["Action"]


def test_the_terminal_describes_the_first_objects_and_names_the_rest():
    objects = {f"Group{n}": "up to 4; red" for n in range(29)}
    objects = {"Paddle": "the player; green, 8x7"} | objects
    empty = {"options": {}, "races": {}, "serves": {}, "stale_edges": [], "transfer": {}}
    empty["comparison"] = empty["rules"] = None
    result = {"env": ENV, "env_steps": 1, "seconds": 1, "run_dir": "run", "dropped": ["Too many."]}
    shown = cli_text.train_edge(result | empty | {"descriptions": objects})
    assert "Paddle   the player; green, 8x7\n  Group0   up to 4; red" in shown
    assert shown.endswith("Group28\nToo many.")
    assert len(shown.splitlines()) < 20


def test_the_published_agents_aggregates_come_out(tmp_path):
    lines = [
        (agent, f"ALE/{game}-v5", 0, reference.agents[agent])
        for agent in AGENTS
        for game, reference in REFERENCES.items()
    ]
    labels = write_report(results=table(tmp_path / "results.csv", lines)).labels
    assert {s.label: (round(s.iqm_over_games.value, 3), s.above_human) for s in labels} == {
        "SPR": (0.415, 6),
        "IRIS": (0.543, 9),
        "DreamerV3": (0.590, 9),
        "OC-STORM": (0.718, 12),
        "DIAMOND": (0.757, 11),
        "EfficientZero": (1.047, 14),
        "Simulus": (1.091, 13),
        "BBF": (1.132, 12),
    }
    assert not any(s.caveats or s.missing_games or s.mean.interval for s in labels)
    text = words(tmp_path / "report.html")
    assert "Breakout* 19.6 0.62 1.7 30.5 19.6 83.7" in text
    assert "shrunken frame" in text


def test_hand_worked_aggregates_of_part_of_the_suite(tmp_path):
    # The games' means are 0.2, 2, 0.5 and 5. The middle four runs are 0.4, 0.6, 1 and 3.
    scores = {"Alien": [0, 0.4], "Pong": [1, 3], "Hero": [0.4, 0.6], "Krull": [4, 6]}
    path = table(tmp_path / "a.csv", [*normalised_rows("a", scores), ("a", ENV, 0, 900)])
    [summary] = command("report", "--results", path, "--json").json["labels"]
    expected = {"iqm_over_games": 1.25, "iqm_over_runs": 1.25, "median": 1.25, "mean": 1.925}
    expected |= {"iqm_tuning_games": 1.1, "iqm_other_games": 2.75}
    assert {key: summary[key]["value"] for key in expected} == pytest.approx(expected)
    # Two games draw their lower seeds twice in one resample of 16, which is over 2.5%.
    assert summary["iqm_tuning_games"]["interval"] == pytest.approx([0.5, 1.7])
    assert (summary["above_human"], summary["other_envs"]) == (2, {ENV: 900})
    for shown in command("report", "--results", path).out, words(tmp_path / "report.html"):
        assert "Incomplete: 4 of the 26 games" in shown
        assert "0.500 to 1.700" in shown
        assert ENV in shown


def test_the_chart_of_games_puts_each_mark_on_its_own_game(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr("optionchain.report.charts._svg", figures.append)
    scores = {"Alien": [-0.1, 0.5], "Pong": [1, 2, 3]}
    write_report(results=table(tmp_path / "a.csv", normalised_rows("a", scores)))
    (axes,) = figures[0].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["Pong", "Alien"]
    assert [bar.get_height() for bar in axes.patches] == pytest.approx([2, 0.2])
    seeds, published = (marks.get_offsets().data for marks in axes.collections)
    np.testing.assert_allclose(seeds, [(0, 1), (0, 2), (0, 3), (1, -0.1), (1, 0.5)])
    assert published[1] == pytest.approx((1, (1174.1 - 227.8) / (7127.7 - 227.8)))


def test_a_seed_counts_once_however_its_game_is_spelled(tmp_path):
    lines = [("a", "ALE/Pong-v5", 0, 1), ("a", "ale_py:ALE/Pong-v5", 0, 2)]
    result = command("report", "--results", table(tmp_path / "a.csv", lines))
    assert result.status == 2
    assert "one seed of Pong twice" in result.err


def test_the_two_iqms_the_median_and_the_profile_by_hand():
    runs = [np.array(seeds) for seeds in ([0, 8.0], [1.0], [2.0, 2, 2], [9.0], [3.0])]
    assert aggregates.iqm_over_games(runs) == 3  # of 2, 3 and 4
    assert aggregates.iqm_over_runs(runs) == 2.25  # of 2, 2, 2 and 3
    assert aggregates.median(runs[:3]) == 2
    shares = dict(zip(aggregates.THRESHOLDS.round(3), aggregates.profile(runs), strict=True))
    assert [shares[0], shares[1], shares[2.5], shares[8]] == pytest.approx([0.9, 0.7, 0.5, 0.2])
    assert aggregates.interval(aggregates.mean, runs) is None
    steady = [np.array([0.0, 0]), np.array([4.0, 4])]  # games themselves are never drawn again
    assert aggregates.interval(aggregates.mean, steady).tolist() == [2, 2]


def test_costs_caveats_and_hostile_labels(tmp_path):
    path = tmp_path / "results.csv"
    for game, cpu, version in ("Pong", 20, "v1"), ("Alien", 30, "v1"), ("Hero", 100, "v2"):
        costs = {"cpu_seconds": cpu, "emulation_seconds": 10, "peak_gib": cpu / 50}
        add_row(
            path, Row(HOSTILE, f"ALE/{game}-v5", 0, 1, 5000, version=version, sticky=0.25, **costs)
        )
    [summary] = write_report(results=path).labels
    assert (summary.cpu_over_emulation, summary.peak_gib) == (3, 2)
    for expected in HOSTILE, "2 versions", "up to 5,000 steps", "had sticky actions", "3 times":
        assert expected in words(tmp_path / "report.html")
    assert "<img src=//x" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_files_are_joined_by_label_unless_they_disagree(tmp_path):
    first = table(tmp_path / "a.csv", [("x", ENV, 0, 1), ("y", ENV, 0, 1)])
    second = table(tmp_path / "b.csv", [("x", ENV, 0, 1), ("x", ENV, 1, 4), ("y", ENV, 0, 7)])
    labels = write_report(results=[first, second]).labels
    assert {s.label: s.other_envs[ENV] for s in labels} == {
        "x": 2.5,
        f"y ({first})": 1,
        f"y ({second})": 7,
    }
    for flags, cause in (
        ({"results": first, "run_dir": tmp_path}, "page of its own"),
        ({"results": table(tmp_path / "c.csv", [])}, "no rows yet"),
        ({"results": tmp_path / "d.csv"}, "does not exist"),
    ):
        with pytest.raises(UsageError, match=cause):
            write_report(**flags)
