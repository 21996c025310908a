import base64
import html
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ENV, ROOT, contents
from PIL import Image
from playwright.sync_api import sync_playwright
from test_version_1 import DATA, STORED_RUN, stored_run

from optionchain import write_report
from optionchain.report.comparison import group_runs
from optionchain.report.footage import Footage
from optionchain.report.graph import Graph
from optionchain.report.saved_run import SavedRun
from optionchain.report.scores import PUBLISHED, Estimate, Games, published_for, rate_interval
from optionchain.report.spending import Spending
from options.record import RaceResult, Student
from options.storage import load_edge, save_edge
from rollouts.envs.environments import EnvSettings
from rollouts.errors import UsageError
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
    """The page of three seeds whose last games score 2, 4 and 9."""
    root = tmp_path_factory.mktemp("seeds")
    runs = [
        copy_with_games(root / f"{FOLDER}{seed}", [0, score], seed)
        for seed, score in enumerate([2, 4, 9])
    ]
    for run in runs:  # a game with a published score
        edit(run / "run.json", lambda content: content["env"].update(env_id="ALE/Pong-v5"))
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
        ("grid-v1", "A grid of 100"),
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
    assert "5 ± 8.96 final score" in text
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
    groups = group_runs([run, variant(seed=1), *others])
    assert [len(group.runs) for group in groups] == [2, 1, 1, 1, 1, 1]
    assert groups[1].final_score.margin is None


def test_an_unfinished_game_is_left_out_and_a_cut_one_is_marked(tmp_path):
    spaces = RunFolder.open(STORED_RUN).spaces
    recorder, frame = Recorder(tmp_path, ENV, spaces), np.zeros(spaces.frame_shape, "u1")
    for reward, start, over in (1, 1, 0), (2, 0, 1), (5, 1, 0), (7, 1, 0):
        recorder.add(Step(frame, 0, reward, bool(start), bool(over), None))
    games = Games.of(recorder.read())
    assert (games.ends.tolist(), games.scores.tolist()) == ([2, 3], [3, 5])
    assert games.whole.tolist() == [True, False]


def test_published_scores_are_those_of_the_docs():
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert all(f"{best.score} ({best.agent})" in page for best in PUBLISHED.values())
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
