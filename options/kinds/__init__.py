"""The kinds of edge, one folder each."""

from options.approximators.base import OptionModel
from options.kind import EdgeKind
from options.kinds.block.kind import BlockKind
from options.kinds.bounce.kind import BounceKind
from options.kinds.events.kind import AvoidKind, EventKind, HitKind, RideKind, SpawnKind, TouchKind
from options.kinds.hop.kind import HopKind
from options.kinds.motion.kind import MotionKind
from options.kinds.push.kind import PushKind
from options.objective import Objective
from rollouts.util.plugins import look_up, name_in

__all__ = ["EventKind", "edge_kinds", "kind_class", "kind_models", "kind_name"]

edge_kinds: dict[str, type[EdgeKind]] = {
    kind.form: kind
    for kind in (
        MotionKind,
        HopKind,
        PushKind,
        BounceKind,
        BlockKind,
        SpawnKind,
        TouchKind,
        AvoidKind,
        RideKind,
        HitKind,
    )
}

kind_models: dict[str, type[OptionModel]] = {
    model.form: model
    for kind in edge_kinds.values()
    for model in (kind.planner, *kind.strategy_models)
    if model
}
"""The planners and strategy models of the built-in kinds, by model form."""


def kind_class(name: str) -> type[EdgeKind]:
    """Look up a kind by its name in `edge_kinds`, or import it from `module:Class`."""
    return look_up("edge kind", name, edge_kinds, EdgeKind)


def kind_name(kind: Objective) -> str:
    """The name under which an edge's kind is stored. An agent has that of its objective."""
    return name_in(edge_kinds, type(kind)) if isinstance(kind, EdgeKind) else kind.form
