"""The commands `generate_soft_dataset` and `distill`."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from optionchain.agents.commands import for_agents, one_by_one
from optionchain.commands.command import command
from optionchain.commands.distill_checks import check_dataset, check_out, check_student
from optionchain.commands.results import ByAgent
from optionchain.discovery import build
from optionchain.discovery.finding import perceive
from optionchain.discovery.names import open_edge
from optionchain.flags import DistillFlags, Location, SoftDatasetFlags
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest
from optionchain.run.run import Run, check_request, open_run
from optionchain.run.saved import copy_stages, new_run, run_digest
from options import OptionChain, models
from options.distillation import labelling
from options.distillation.dataset import HELD_OUT_SHARE, SoftDataset, check_lambda
from options.distillation.export import check_exportable, export_student
from options.distillation.fitting import agreement
from options.distillation.methods import FROM_ACTIONS, METHODS, Distillation
from options.distillation.settings import DistillSettings
from options.distillation.teacher import Teacher
from options.edge import Edge
from options.record import EdgeConfig, EdgeRecord, OptionStats, Student
from options.training.task import EdgeTask
from rollouts.edges import ACTION
from rollouts.errors import UsageError
from rollouts.formats.folders import open_rollouts
from rollouts.storage.files import is_within, read_arrays, write_json
from rollouts.storage.keys import stored
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import RUN_FILE, RunFolder
from rollouts.storage.stages import digest
from rollouts.util.plugins import name_of


@dataclass(frozen=True)
class DatasetResult(ByAgent):
    out: str
    edge: str
    states: int
    columns: int
    options: int
    actions: int


@dataclass(frozen=True)
class DistillResult:
    run_dir: str
    edges: list[str]
    teacher: str
    """The identity of the teacher's edge."""
    method: str
    flatten: bool
    model_form: str
    teacher_steps: int
    held_out: dict[str, Any]
    """The `states` that the student was not shown, their `games`, and its `agreement` there."""
    env_steps: int
    seconds: float
    export: str | None


@command(SoftDatasetFlags)
@for_agents(one_by_one)
def generate_soft_dataset(flags: SoftDatasetFlags) -> DatasetResult:
    """Write what each option of an edge would do in each recorded state. It takes no step."""
    request, out = RunRequest.of(vars(flags)), Path(flags.out)
    chain, edge = open_edge(request, flags.train_edge)
    if out.suffix != ".npz" or is_within(out, chain.folder.rollouts):
        raise UsageError(f"--out must end in .npz and lie outside the run's rollouts, not {out}.")
    dataset = _label(chain, edge, request, flags.weighting_lambda, flags.flatten)
    dataset.save(out)
    options, states, actions = dataset.soft_actions.shape
    return DatasetResult(str(out), edge.name, states, dataset.states.shape[1], options, actions)


@command(DistillFlags)
def distill(flags: DistillFlags) -> DistillResult:
    """Train a student into the new run folder `out`. The teacher's folder is only read."""
    started = time.perf_counter()
    request, out = RunRequest.of(vars(flags)), Path(flags.out)
    method, form = str(flags.method).lower(), name_of(flags.model_form, models)
    weighting_lambda, export = flags.weighting_lambda, flags.export
    chain, edge = open_edge(request, flags.train_edge)
    if flags.dataset and flags.record_rollouts:
        raise UsageError("Give --dataset or --record-rollouts, and not both.")
    data = SoftDataset.load(Path(flags.dataset)) if flags.dataset else None
    flat = bool(flags.flatten or export or (data and data.about.get("flatten")))
    teacher = Teacher(edge, chain.objects, flat)
    configuration = Configuration.of(request, chain.folder)
    check_request(request)
    check_student(teacher, method, form)
    check_lambda(weighting_lambda, teacher.num_actions)
    if export:
        check_exportable(edge, chain.objects, Path(export))
    recipe = {
        "teacher": edge.record.identity,
        "method": method,
        "flatten": flat,
        "model_form": form,
    }
    origin = _origin(chain, weighting_lambda, flags.dataset, request.record_rollouts)
    check_out(out, chain, recipe, origin)
    data = data or _label(chain, edge, request, weighting_lambda, flat)
    check_dataset(data, teacher, chain, method)
    uncharged = int(data.about.get("unpaid_steps", 0))
    if flags.max_steps is not None and uncharged > flags.max_steps:
        raise UsageError(
            f"The {uncharged:,} recorded steps count toward the budget. Raise --max-steps."
        )

    student_request = replace(request, run_dir=out, record_rollouts=None)
    target = replace(chain.folder, path=out, seed=request.seed, origin=origin)
    with (
        new_run(out, lambda: _copy_below(chain, edge, configuration, target, recipe)),
        open_run(student_request, "distill", uncharged) as run,
    ):
        task, held_out = _train_student(run, teacher, data, method, form, weighting_lambda)
        teacher_steps = StepLedger(chain.folder.ledger).spent
        student = Student(edge.record.identity, method, flat, form, teacher_steps, held_out)
        task.edge.record = replace(task.edge.record, student=student)
        if export:
            export_student(task.edge, task.network, chain.objects, Path(export))
        build.save(run, task, None)
        run.folder.student.unlink()
    return DistillResult(
        str(out),
        [lower.name for lower in edge.stack()],
        **stored(student),
        env_steps=run.ledger.spent,
        seconds=round(time.perf_counter() - started, 1),
        export=str(export) if export else None,
    )


def _train_student(
    run: Run,
    teacher: Teacher,
    dataset: SoftDataset,
    method: str,
    form: str,
    weighting_lambda: float,
) -> tuple[EdgeTask, dict[str, Any]]:
    """Train the student. Return its task, and how it did on the states that were held out."""
    taught, seed = teacher.edge, run.request.seed
    settings = run.configuration.settings[DistillSettings]
    config = replace(taught.record.config, optimizer_form=method, model_form=form)
    student = replace(
        taught,
        kind=type(taught.kind)(run.configuration.settings),
        state=teacher.state,
        options=None,
        stats=[OptionStats(0, 0) for _ in taught.rewards],
        record=EdgeRecord(taught.record.built_from, config, seed),
    )
    say(f"Training a student of {student.name} by {method}.")
    run.begin_stage(student.name)
    perception = perceive(run, roles=0, needs_steps=False)
    config = EdgeConfig(model_form=form)
    with build.training_task(run, perception, student, config, also=taught) as task:
        held = dataset.held_out(HELD_OUT_SHARE, np.random.default_rng(seed))
        task.new_options(
            seen=np.hstack([a for a in (dataset.states, dataset.parameters) if a is not None]),
            through=ACTION if teacher.flat else taught.model.through,
            draws=taught.model.draws and not teacher.flat,
            width=settings.width,
            depth=settings.depth,
        )
        job = Distillation(task, teacher, dataset, ~held, weighting_lambda, run.ledger.remaining)
        METHODS[method](job)
    examples = (job.recorded if method in FROM_ACTIONS else job.soft)(held)
    games = 1 if dataset.games is None else len(np.unique(dataset.games[held]))
    return task, {
        "games": games,
        "states": len(examples),
        "agreement": agreement(task.network, examples),
    }


def _label(
    chain: OptionChain, edge: Edge, request: RunRequest, weighting_lambda: float, flatten: bool
) -> SoftDataset:
    say(f"Asking {edge.name} what it would do.")
    return labelling.generate_soft_dataset(
        chain, edge.name, request.record_rollouts, weighting_lambda, flatten, request.seed
    )


def _origin(
    chain: OptionChain, weighting_lambda: float, dataset: Location | None, rollouts: Path | None
) -> str:
    """A digest of all that a student learns from: its teacher's run, and any data that is given."""
    parts = [run_digest(chain.folder), str(float(weighting_lambda))]
    if dataset:
        arrays = read_arrays(Path(dataset))
        parts += [digest(arrays[name].tobytes()) for name in sorted(arrays)]
    if rollouts:
        parts.append(open_rollouts(rollouts).fingerprint())
    return digest(" ".join(parts).encode())


def _copy_below(
    chain: OptionChain,
    edge: Edge,
    configuration: Configuration,
    target: RunFolder,
    recipe: dict[str, Any],
) -> None:
    """Give the student's folder the teacher's objects and settings, and the edges that it uses."""
    if not (target.path / RUN_FILE).exists():
        write_json(target.student, recipe)
        copy_stages(chain.folder, (lower.name for lower in edge.lower_edges()), target.path)
        configuration.save(target)
        target.save()
