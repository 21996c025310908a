"""The commands `generate_soft_dataset` and `distill`."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from optionchain import training
from optionchain.display import say
from optionchain.distill_checks import check_dataset, check_out, check_request
from optionchain.naming import Roster, required_run
from optionchain.perception import Perception
from optionchain.run import Run, open_run
from optionchain.settings import DistillSettings, RunSettings
from options import OptionChain, generate_soft_dataset
from options.distillation.dataset import SoftDataset
from options.distillation.export import export
from options.distillation.fitting import agreement
from options.distillation.methods import FROM_ACTIONS, METHODS, Course
from options.distillation.teacher import Teacher
from options.edge import Edge, Tally
from options.task import EdgeTask, TaskSettings
from rollouts.errors import UsageError
from rollouts.storage.files import write_json
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import RUN_FILE
from rollouts.util.plugins import canonical

WIDTH, DEPTH = 128, 3


def write_soft_dataset(
    settings: RunSettings, edge: str | None, how: DistillSettings, out: Path
) -> dict[str, Any]:
    chain, edge = _open_teacher(settings, edge)
    if out.suffix != ".npz" or out.resolve().is_relative_to(chain.folder.rollouts.resolve()):
        raise UsageError(f"--out must end in .npz and lie outside the run's rollouts, not {out}.")
    dataset = _generate(chain, edge, settings, how)
    dataset.save(out)
    options, states, actions = dataset.soft_actions.shape
    sizes = {"states": states, "columns": dataset.states.shape[1]}
    return {"out": str(out), "edge": edge, **sizes, "options": options, "actions": actions}


def distill(
    settings: RunSettings, edge: str | None, how: DistillSettings, out: Path
) -> dict[str, Any]:
    """Train a student into the new run folder `out`. The teacher's folder is only read."""
    started, (chain, edge) = time.perf_counter(), _open_teacher(settings, edge)
    how = replace(how, method=how.method.lower(), model_form=canonical(how.model_form))
    dataset = SoftDataset.load(how.dataset) if how.dataset else None
    flat = how.flatten or bool(how.export) or bool(dataset and (dataset.about or {}).get("flatten"))
    teacher, how = Teacher(chain.edge(edge), chain.objects, flat), replace(how, flatten=flat)
    check_request(teacher, chain, settings, how)
    recipe = {"teacher": teacher.edge.notes["identity"], "method": how.method, "flatten": flat}
    check_out(out, chain, recipe := recipe | {"model_form": how.model_form})
    dataset = dataset or _generate(chain, edge, settings, how)
    check_dataset(dataset, teacher, chain, how)
    unpaid = int((dataset.about or {}).get("unpaid_steps", 0))
    if settings.max_steps is not None and unpaid > settings.max_steps:
        raise UsageError(
            f"The {unpaid:,} recorded steps count toward the budget. Raise --max-steps."
        )

    _copy_below(chain, teacher.edge, out, recipe)
    own = replace(settings, run_dir=out, record_rollouts=None)
    with open_run(own, "distill", prepaid=unpaid) as run:
        task, held_out = _teach(run, teacher, dataset, how)
        student = task.edge
        teacher_steps = StepLedger(chain.folder.ledger).spent
        student.notes["student"] = recipe | {"teacher_steps": teacher_steps, "held_out": held_out}
        if how.export:
            export(student, chain.objects, how.export)
        training.save(run, task, None)
        run.folder.student.unlink()
    return {
        "run_dir": str(out),
        "edges": [lower.name for lower in student.stack()],
        **student.notes["student"],
        "env_steps": run.ledger.spent,
        "seconds": round(time.perf_counter() - started, 1),
        "export": str(how.export) if how.export else None,
    }


def _teach(
    run: Run, teacher: Teacher, dataset: SoftDataset, how: DistillSettings
) -> tuple[EdgeTask, dict[str, Any]]:
    """The student, and how it did on the games that were held out."""
    taught, own = teacher.edge, teacher.edge.trained_options.model
    notes = {key: taught.notes[key] for key in ("built_from", "settings")}
    notes["settings"] = notes["settings"] | {
        "optimizer_form": how.method,
        "model_form": how.model_form,
    }
    notes["seed"] = run.settings.seed
    tallies = [Tally(0, 0) for _ in taught.rewards]
    student = replace(taught, state=teacher.state, options=None, tallies=tallies, notes=notes)
    say(f"Training a student of {student.name} by {how.method}.")
    run.begin_stage(student.name)
    with training.under_way(run, Perception(run, need_contact=False), student) as (task, _):
        task.settings = TaskSettings(how.model_form)
        level, draws = (0, False) if how.flatten else (own.level, own.draws)
        held = dataset.held_out(np.random.default_rng(run.settings.seed))
        seen = [dataset.states, dataset.parameters]
        task.new_options(
            seen=np.hstack([a for a in seen if a is not None]),
            level=level,
            draws=draws,
            width=WIDTH,
            depth=DEPTH,
        )
        course = Course(task, teacher, dataset, ~held, how.weighting_lambda, run.ledger.remaining)
        METHODS[how.method](course)
    lessons = (course.recorded if how.method in FROM_ACTIONS else course.soft)(held)
    games = 1 if dataset.games is None else len(np.unique(dataset.games[held]))
    return task, {
        "games": games,
        "states": len(lessons),
        "agreement": agreement(task.network, lessons),
    }


def _open_teacher(settings: RunSettings, edge: str | None) -> tuple[OptionChain, str]:
    chain = OptionChain.load(required_run(settings).path)
    return chain, chain.edge(Roster.of(settings).resolve(edge) if edge else None).name


def _generate(
    chain: OptionChain, edge: str, settings: RunSettings, how: DistillSettings
) -> SoftDataset:
    say(f"Asking {edge} what it would do.")
    source = settings.record_rollouts
    return generate_soft_dataset(
        chain, edge, source, how.weighting_lambda, how.flatten, settings.seed
    )


def _copy_below(chain: OptionChain, edge: Edge, out: Path, recipe: dict[str, Any]) -> None:
    """Give the student's folder the teacher's objects, and the edges below its own."""
    source, target = chain.folder, replace(chain.folder, path=out)
    if not (out / RUN_FILE).exists():
        write_json(target.student, recipe)
        for stage in [source.objects, *(source.edge(lower.name) for lower in edge.stack()[:-1])]:
            copy = out / stage.parent.relative_to(source.path)
            skipped = shutil.ignore_patterns(source.training(edge.name).name, "*.csv")
            shutil.copytree(stage.parent, copy, ignore=skipped, dirs_exist_ok=True)
        target.save()
