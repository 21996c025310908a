"""Refusing a learner, a model, a reward and a state that cannot work together."""

from collections.abc import Sequence
from dataclasses import replace

from options import Learner, NetworkModel, behavior_policies, models
from options.approximators.layout import NORMALIZATIONS
from options.objective import Objective
from options.record import EdgeConfig
from options.state import EdgeState
from rewards.base import GoalReward, Reward
from rewards.table import reward_forms
from rollouts.edges import ACTION
from rollouts.errors import UsageError, unknown
from rollouts.state import ACTION_FORMS
from rollouts.util.plugins import canonical, is_plugin, look_up


def paired(config: EdgeConfig, learner: Learner, kind: Objective, edge: str) -> EdgeConfig:
    """Fill a learner's defaults into the flags, and refuse any flag that the learner cannot work
    with."""
    name, offered = f'"{config.optimizer_form}"', learner.model_forms(kind)
    if not offered:
        raise UsageError(
            f'{name} cannot train "{edge}". Use --optimizer-form {kind.default_learner}.'
        )
    reward = config.reward_form if is_plugin(config.reward_form or "") else kind.form
    model = canonical(config.model_form or "") or (offered[0] if learner.trains_networks else None)
    if model:
        look_up("model form", model, models, NetworkModel)
    if model and not is_plugin(model):
        problem = (
            f'The model form "{model}" does not fit {name} on "{edge}", as a {kind.form} edge.'
        )
        _require(model in offered, problem, offered)

    behavior = config.behavior_policy and str(config.behavior_policy).lower()
    if behavior and behavior not in behavior_policies:
        raise unknown("behavior policy", behavior, behavior_policies)
    if behavior:
        problem = f'{name} cannot explore with the behavior policy "{behavior}".'
        _require(behavior in learner.behavior_policies, problem, learner.behavior_policies)
    elif learner.trains_networks:
        behavior = next(iter(learner.behavior_policies), None)
    normalize = config.normalize and config.normalize.lower()
    if normalize and normalize not in NORMALIZATIONS:
        raise unknown("--normalize", normalize, NORMALIZATIONS)
    for_networks = [part for part in (model, reward) if part and is_plugin(part)]
    if (for_networks or normalize) and not learner.trains_networks:
        raise UsageError(
            f"{name} plans with models, rewards and scales of its own, so it cannot use "
            f"{next(iter(for_networks), '--normalize')}. Choose a learner that trains a network, "
            "such as ppo."
        )
    if config.hindsight and not learner.off_policy:
        raise UsageError(f"--hindsight needs dqn, ddpg, td3 or sac, and not {name}.")
    if config.hindsight and not issubclass(reward_forms.get(str(reward), Reward), GoalReward):
        raise UsageError(f'--hindsight needs a reward with a parameter, and "{edge}" has none.')
    return replace(
        config, model_form=model, reward_form=reward, normalize=normalize, behavior_policy=behavior
    )


def check_parts(config: EdgeConfig, objects: Sequence[str], head: str, kind: Objective) -> None:
    """Refuse parts of the state that a policy, or its model, cannot read."""
    for name in config.state_names:
        if name not in objects:
            raise unknown("object in --state-names:", name, objects)
    if len(config.state_names) != len(config.state_forms):
        raise UsageError(
            f"--state-names has {len(config.state_names)} entries and --state-forms has "
            f"{len(config.state_forms)}. Give one form for each name."
        )
    model = config.model_form or ""
    for name, form in config.parts:
        if form == "raw" and model != "image" and not is_plugin(model):
            raise UsageError(
                f'"{model or config.optimizer_form}" works on positions, not on "raw" frames. '
                "Use --model-form image, with a learner such as ppo."
            )
        if name == ACTION and form not in (*ACTION_FORMS, "raw", "set"):
            raise UsageError(
                f'Of "{ACTION}" a policy can see only "last_action" and the scene: it has no '
                "position, and its attribute is the action about to be taken."
            )
        if form in ("prox", "xprox") and not kind.single_head:
            raise UsageError(f'"{form}" measures from the head, and {head} has no one position.')
    parts = ((head, "bounds"), *config.parts)
    _ = EdgeState(
        head, parts, config.num_stack or 0, num_actions=1
    ).reader  # these check themselves


def _require(fits: bool, problem: str, choices: Sequence[str]) -> None:
    if not fits:
        listed = ", ".join(f'"{choice}"' for choice in choices) or "none"
        raise UsageError(f"{problem} Choices: {listed}.")
