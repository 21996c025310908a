"""The command `discover_chain`: propose edges from the data, test each by intervention, go on."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from changepoint.interaction import Evidence, beside
from object_recognition.objects import touching_distance
from optionchain import checkpoints, training
from optionchain.display import say
from optionchain.edge_plan import EdgePlan, plan_for
from optionchain.hypotheses import FORMS_BY_DEPTH, weigh
from optionchain.perception import Perception
from optionchain.run import FIRST_LOOK, NotFound, Run, open_run
from optionchain.settings import DISCOVERY_STEPS, RunSettings
from optionchain.summaries import run_summary
from options.chain import fresh_edges
from options.edge import Edge
from options.trials import intervene
from rewards import BlockReward, BounceReward
from rewards.score_reward import ScoreReward
from rollouts.edges import ACTION, REWARD, edge_name
from rollouts.errors import UsageError
from rollouts.storage.files import read_json, write_json

EXPLORING_SHARE = 0.5
"""Random play ends at this share of the budget, at the latest."""
DIRECT_SHARE = 0.5
"""An object of which the actions tell less than this, beside the one that they move most, is
taken to react to that one."""


@dataclass(frozen=True)
class Verdict:
    """What became of one proposed edge."""

    edge: str
    form: str
    kept: bool
    reason: str
    evidence: Evidence
    """From the data."""
    intervention: Evidence | None = None
    """What its options were paid, against chance. None if it did not get so far."""
    identity: str | None = None
    """Of the options that were tested, if they were kept."""


def discover_chain(settings: RunSettings) -> dict[str, Any]:
    """Run the whole loop, up to `Reward`. A run that was begun goes on from what it has."""
    started = time.perf_counter()
    steps = DISCOVERY_STEPS if settings.max_steps is None else settings.max_steps
    with open_run(replace(settings, max_steps=steps), "discover-chain") as run:
        run.exploring = min(int(EXPLORING_SHARE * steps), run.exploring)
        run.another_look = FIRST_LOOK
        try:
            perception = Perception(run, need_contact=False, hope_for_contact=True)
        except NotFound as error:
            write_json(run.folder.hypotheses, {"hypotheses": [], "message": str(error)})
            return run_summary(run, None, started)
        Discovery(run, perception).run()
        return run_summary(run, perception.objects, started)


class Discovery:
    """Grows the graph a layer at a time: what the action moves, what that turns or pushes, and
    what a bounced object removes."""

    def __init__(self, run: Run, perception: Perception) -> None:
        self._run, self._perception, self._objects = run, perception, perception.objects
        self._ready = fresh_edges(run.folder, self._objects)
        path = run.folder.hypotheses
        earlier = read_json(path, "hypotheses")["hypotheses"] if path.exists() else []
        self._earlier = {verdict["identity"]: verdict for verdict in earlier if verdict["kept"]}
        self._before_interruption = {v["edge"]: v for v in earlier} if run.resumed else {}
        self._verdicts: list[dict[str, Any]] = []
        self._kept: list[Edge] = []

    def run(self) -> None:
        ledger = self._run.ledger
        agents = [edge for edge in self._ready.values() if edge.head == REWARD]
        if self._earlier and any(edge.notes["max_steps"] >= ledger.cap for edge in agents):
            say("The chain is complete for this budget. Raise --max-steps to go on.")
            return
        movers = self._grow(0, [], self._objects.models.names)
        rest = [name for name in self._objects.models.names if name not in (e.head for e in movers)]
        bouncers = [edge for edge in self._grow(1, movers, rest) if edge.form == BounceReward.form]
        if movers and self._perception.find_grid(self._perception.grid_name(bool(bouncers))):
            self._grow(2, bouncers, list(self._objects.grids))
        if not movers:
            self._save(
                f"No edge from {ACTION} passed its test: nothing that was found is controllable."
            )
            return
        top = max(self._kept, key=lambda edge: len(edge.stack()))
        plan = plan_for(REWARD, [top.head], ScoreReward.form)
        if ledger.remaining < training.MIN_STEPS and not training.is_begun(self._run, plan.name):
            self._save(f"No steps were left for the edge into {REWARD}. Raise --max-steps.")
        else:
            task = training.train(self._run, self._perception, plan, top, ledger.remaining)
            training.save(self._run, task, None)

    def _grow(self, depth: int, tails: list[Edge], heads: list[str]) -> list[Edge]:
        """Try each head on the given edges or, at depth 0, on the action. Returns those kept."""
        belows: dict[str, Edge | None] = (
            {edge.head: edge for edge in tails} if depth else {ACTION: None}
        )
        tracks, strongest = self._perception.tracks(), 0.0
        kept: list[Edge] = []
        for head in heads if belows else []:
            weighed = {
                tail: weigh(FORMS_BY_DEPTH[depth], tracks, self._objects, head, tail)
                for tail in belows
            }
            ranked = sorted(
                belows, key=lambda tail: (weighed[tail][1].significant, weighed[tail][1].z)
            )
            causes = [tail for tail in ranked[:-1] if weighed[tail][1].significant] + ranked[-1:]
            form, evidence = weighed[causes[-1]]
            verdict = Verdict(edge_name(head, causes), form, False, "", evidence)
            if not evidence.significant:
                self._record(replace(verdict, reason="the data show no more than chance"))
            elif (
                not depth
                and kept
                and (
                    evidence.observed < DIRECT_SHARE * strongest or self._rides(head, kept[0].head)
                )
            ):
                self._record(replace(verdict, reason="it only follows what the action moves"))
            elif edge := self._test(plan_for(head, causes, form), belows[causes[-1]], verdict):
                kept.append(edge)
                strongest = max(strongest, evidence.observed)
        self._kept += kept
        return kept

    def _rides(self, name: str, carrier: str) -> bool:
        """Whether an object is mostly seen on another, as a part of it or another look of it."""
        tracks, sizes = self._perception.tracks(), self._objects.sizes
        seen = tracks.attribute(name) != 0
        touch = touching_distance(sizes[name], sizes[carrier])
        return bool(
            beside(tracks.position(name), tracks.position(carrier), touch)[seen].mean() > 0.5
        )

    def _test(self, plan: EdgePlan, below: Edge | None, verdict: Verdict) -> Edge | None:
        """Train the edge's options unless the run has them, and keep it if they beat chance."""
        run, perception = self._run, self._perception
        ready = next(
            (e for e in self._ready.values() if e.head == plan.head and e.below is below), None
        )
        if ready and ready.notes["identity"] in self._earlier:
            self._verdicts.append(self._earlier[ready.notes["identity"]])
            self._save()
            return ready
        if (
            (known := self._before_interruption.get(plan.name))
            and known["intervention"]
            and not known["kept"]
        ):
            self._verdicts.append(known)
            return None
        try:
            if ready:
                task = training.open_task(run, perception, ready)
            else:
                steps = training.steps_for(plan.form, run) if below else run.ledger.remaining
                task = training.train(run, perception, plan, below, steps)
        except UsageError as error:
            self._record(replace(verdict, reason=f"no options could be trained ({error})"))
            checkpoints.discard(run.folder, plan.name)
            return None
        # An aim is hard to tell from luck, and its trials are few and far between.
        patience = run.ledger.remaining // (3 if plan.form == BlockReward.form else 8)
        verdict = replace(
            verdict, edge=task.edge.name, intervention=(result := intervene(task, patience))
        )
        if not result.significant:
            self._record(replace(verdict, reason="its options did no better than chance"))
            checkpoints.discard(run.folder, plan.name)
            return None
        edge = ready or training.save(run, task, verdict.evidence)
        reason = "its options beat chance"
        self._record(replace(verdict, kept=True, reason=reason, identity=edge.notes["identity"]))
        return edge

    def _record(self, verdict: Verdict) -> None:
        say(f"{verdict.edge} is {'kept' if verdict.kept else 'rejected'}: {verdict.reason}.")
        self._verdicts.append(asdict(verdict))
        self._save()

    def _save(self, message: str | None = None) -> None:
        judged = {verdict["edge"] for verdict in self._verdicts}
        rest = [v for edge, v in self._before_interruption.items() if edge not in judged]
        content = {"hypotheses": self._verdicts + rest, "message": message}
        write_json(self._run.folder.hypotheses, content)
