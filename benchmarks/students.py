"""Students beside their teachers: scores, and the time that a decision takes."""

import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import (
    GAME_STEPS,
    Row,
    evaluation,
    table_row,
    timed,
    timed_training,
)
from object_recognition.objects import Objects
from object_recognition.tracker import Sighting
from options import OptionChain
from options.distillation.methods import METHODS
from options.play.executor import Executor, Runner
from rollouts import open_rollouts
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.environments import DEFAULT_ENV
from rollouts.scenes import Scenes

TIMED_STEPS, REPEATS = 1500, 3
DEMONSTRATED_STEPS = 10_000
PLAIN_GAIL = (
    "distill.recoveries=0",
    "distill.gail_cloning_share=0",
    "distill.gail_learning_rate=0.001",
)
"""The settings of GAIL with neither cloning nor recovery examples."""


class _Replay:
    """A tracker that gives what was seen before, at no cost."""

    def __init__(self, objects: Objects, names: list[str], sightings: list[Sighting]) -> None:
        self.objects, self.names, self._sightings = objects, names, iter(sightings)
        self.scene: Scenes | None = None

    def reset(self) -> None:
        pass

    def see(self, frame: np.ndarray, supplied: object = None, action: object = None) -> np.ndarray:
        positions, self.scene = next(self._sightings)
        return positions


def decision_seconds(run_dir: Path, frames: list[np.ndarray]) -> Row:
    """CPU seconds per decision, as the best of a few passes over the frames.

    `model` is the top edge's model on one state. `whole` is a whole step without vision: making the
    state, ending options, serving, and the edges below.
    """
    chain = OptionChain.load(run_dir)
    edge = chain.edge()
    tracker = edge.tracker(chain.objects)
    sightings = [tracker.sight(frame, is_start=False) for frame in frames]
    best = {"whole": np.inf, "model": np.inf}
    for _ in range(REPEATS):
        executor = Executor(
            _Replay(chain.objects, tracker.names, sightings), edge, np.random.default_rng(0)
        )
        runner, states, whole = Runner(executor), [], 0.0
        for frame in frames:
            started = time.process_time()
            executor.observe(frame)
            executor.carry_out(runner())
            whole += time.process_time() - started
            states.append(executor.state())
        started = time.process_time()
        for state in states:
            edge.trained_options.determine_action(*state)
        model = time.process_time() - started
        best = {"whole": min(best["whole"], whole), "model": min(best["model"], model)}
    return {key: seconds / len(frames) for key, seconds in best.items()}


def _latest_frames(run_dir: Path) -> list[np.ndarray]:
    rollouts = open_rollouts(run_dir / "rollouts")
    return list(rollouts.frames(max(len(rollouts) - TIMED_STEPS, 0)))


def _record_teacher(teacher: Path, seed: int, steps: int, root: Path) -> tuple[object, ...]:
    """Record the teacher. Returns `distill`'s flags to learn from that and `steps` more."""
    shown, dataset = root / "shown", root / "shown.npz"
    given = "--run-dir", teacher, "--seed", seed
    length = min(DEMONSTRATED_STEPS, steps // 2)
    recording = "--train-edge", "Paddle->Ball", "--max-steps", length
    timed("record-rollouts", *given, *recording, "--out", shown)
    timed("generate-soft-dataset", *given, "--record-rollouts", shown, "--out", dataset)
    return *given, "--dataset", dataset, "--max-steps", length + steps


def measure_students(seed: int, episodes: int, steps: int, root: Path) -> Row:
    """Compare a teacher from `train_edge` with its default, flat and cloned students."""
    teacher = root / "teacher"
    runs = {"teacher": timed_training("train-edge", DEFAULT_ENV, seed, steps, teacher)}
    for name, flags in (("student", []), ("flat student", ["--flatten"])):
        runs[name] = timed(
            "distill", "--run-dir", teacher, "--out", root / name, "--seed", seed, *flags
        )
    frames = _latest_frames(teacher)
    for name, run in runs.items():
        run |= evaluation(root / name, seed, episodes)
        run["decision"] = decision_seconds(root / name, frames)
    given = _record_teacher(teacher, seed, steps, root)
    clone = timed("distill", *given, "--method", "bc", "--out", root / "bc")
    return runs | {"bc": clone | evaluation(root / "bc", seed, episodes)}


def student_rows(seeds: list[Row]) -> list[Row]:
    rows = [table_row("Teacher: score", (runs["teacher"]["mean"] for runs in seeds), ".0f")]
    for name, has_target in (("student", True), ("flat student", False)):
        pairs = [(runs[name], runs["teacher"]) for runs in seeds]
        shares = (student["mean"] / teacher["mean"] for student, teacher in pairs)
        rows += [
            table_row(f"The {name}: score", (student["mean"] for student, _ in pairs), ".0f"),
            table_row(
                f"The {name}: share of its teacher's", shares, ".0%", 0.9 if has_target else None
            ),
            table_row(
                f"The {name}: CPU seconds to train",
                (student["cpu_seconds"] for student, _ in pairs),
                ".0f",
            ),
        ]
        for key, what in (("model", "its model"), ("whole", "a whole step but for vision")):
            ratios = (
                student["decision"][key] / teacher["decision"][key] for student, teacher in pairs
            )
            most = 0.2 if has_target and key == "model" else None
            rows.append(
                table_row(
                    f"The {name}: time of {what}, over the planner's", ratios, ".2f", most=most
                )
            )
    return [*rows, table_row("Breakout, bc: score", (runs["bc"]["mean"] for runs in seeds), ".0f")]


def measure_methods(seed: int, episodes: int, steps: int, root: Path) -> Row:
    """Compare every method on MiniBreakout. All learn from one recording of the teacher."""
    teacher = root / "teacher"
    runs = {"teacher": timed_training("train-edge", MINI_BREAKOUT, seed, steps, teacher)}
    given = _record_teacher(teacher, seed, steps, root)
    for method in METHODS:
        runs[method] = timed("distill", *given, "--method", method, "--out", root / method)
    runs["plain gail"] = timed(
        "distill", *given, "--method", "gail", "--set", *PLAIN_GAIL, "--out", root / "plain gail"
    )
    for name, run in runs.items():
        run |= evaluation(root / name, seed, episodes, max_steps=GAME_STEPS)
    frames = _latest_frames(teacher)
    for name in ("teacher", "dagger"):
        runs[name]["decision"] = decision_seconds(root / name, frames)
    floor = evaluation(teacher, seed, episodes, train_edge="Action->Paddle")
    return runs | {"random options": floor | {"env_steps": 0, "cpu_seconds": 0}}


def method_rows(seeds: list[Row]) -> list[Row]:
    ratios = (
        runs["dagger"]["decision"]["whole"] / runs["teacher"]["decision"]["whole"] for runs in seeds
    )
    what = "MiniBreakout, dagger: time of a whole step but for vision, over the planner's"
    return [table_row(what, ratios, ".2f", most=0.3)] + [
        table_row(f"MiniBreakout, {name}: score, steps, CPU seconds", figures, ".0f")
        for runs in seeds
        for name, run in runs.items()
        for figures in [(run["mean"], run["env_steps"], run["cpu_seconds"])]
    ]
