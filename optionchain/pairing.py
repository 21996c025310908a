"""Refusing a learner, a model, a reward and a state that cannot work together."""

from collections.abc import Sequence
from dataclasses import replace

from optionchain.settings import EdgeSettings
from options import behavior_policies, models
from options.learner import Learner
from options.models.network import NetworkModel
from options.scaling import NORMALIZATIONS
from rewards import BlockReward
from rewards.discovery import reward_class
from rewards.score_reward import ScoreReward
from rollouts.edges import ACTION
from rollouts.errors import UsageError, unknown
from rollouts.util.plugins import canonical, is_plugin, look_up


def paired(
    settings: EdgeSettings, learner: Learner, forms: tuple[str, ...], edge: str
) -> tuple[EdgeSettings, tuple[str, ...]]:
    """The settings with the learner's defaults, and those of the reward `forms` that still fit."""
    name = f'"{settings.optimizer_form}"'
    if not any(map(learner.model_forms, forms)):
        usual = "race" if forms == (ScoreReward.form,) else "mpc"
        raise UsageError(f'{name} cannot train "{edge}". Use --optimizer-form {usual}.')
    if reward := settings.reward_form and canonical(settings.reward_form):
        form = getattr(reward_class(reward), "form", None)
        _require(form in forms, f'The reward form "{reward}" does not fit "{edge}".', forms)
        forms = (str(form),)
    offered = list(dict.fromkeys(model for form in forms for model in learner.model_forms(form)))
    model = canonical(settings.model_form or "") or (
        offered[0] if learner.trains_networks else None
    )
    if model:
        look_up("model form", model, models, NetworkModel)
    if model and not is_plugin(model):
        _require(
            model in offered, f'The model form "{model}" does not fit {name} on "{edge}".', offered
        )
        forms = tuple(form for form in forms if model in learner.model_forms(form))

    behavior = settings.behavior_policy and settings.behavior_policy.lower()
    if behavior and behavior not in behavior_policies:
        raise unknown("behavior policy", behavior, behavior_policies)
    if behavior:
        problem = f'{name} cannot explore with the behavior policy "{behavior}".'
        _require(behavior in learner.behavior_policies, problem, learner.behavior_policies)
    elif learner.trains_networks:
        behavior = next(iter(learner.behavior_policies), None)
    normalize = settings.normalize and settings.normalize.lower()
    if normalize and normalize not in NORMALIZATIONS:
        raise unknown("--normalize", normalize, NORMALIZATIONS)
    for_networks = [part for part in (model, reward) if part and is_plugin(part)]
    for_networks += ["--normalize"] * bool(normalize)
    if for_networks and not learner.trains_networks:
        raise UsageError(
            f"{name} plans with models, rewards and scales of its own, so it cannot use "
            f"{for_networks[0]}. Choose a learner that trains a network, such as ppo."
        )
    if settings.hindsight and not learner.off_policy:
        raise UsageError(f"--hindsight needs dqn, ddpg, td3 or sac, and not {name}.")
    if settings.hindsight and (forms != (BlockReward.form,) or is_plugin(reward or "")):
        raise UsageError(
            f'--hindsight needs a reward with a parameter, "{BlockReward.form}": "{edge}" has none.'
        )
    reward = reward or (forms[0] if len(forms) == 1 else None)
    filled = replace(settings, model_form=model, reward_form=reward, normalize=normalize)
    return replace(filled, behavior_policy=behavior), forms


def suited_parts(
    settings: EdgeSettings, objects: Sequence[str], head: str, forms: Sequence[str]
) -> list[tuple[str, str]]:
    """The parts of the state that were asked for, if a policy and its model can read them."""
    for name in settings.state_names:
        if name not in objects:
            raise unknown("object in --state-names:", name, objects)
    if len(settings.state_names) != len(settings.state_forms):
        raise UsageError(
            f"--state-names has {len(settings.state_names)} entries and --state-forms has "
            f"{len(settings.state_forms)}. Give one form for each name."
        )
    parts = list(zip(settings.state_names, settings.state_forms, strict=True))
    model = settings.model_form or ""
    for name, form in parts:
        if form == "raw" and model != "image" and not is_plugin(model):
            raise UsageError(
                f'"{model or settings.optimizer_form}" works on positions, not on "raw" frames. '
                "Use --model-form image, with a learner such as ppo."
            )
        if name == ACTION and form not in ("last_action", "raw"):
            raise UsageError(
                f'Of "{ACTION}" a policy can see only "last_action": it has no position, and its '
                "attribute is the action about to be taken."
            )
        if form in ("prox", "xprox") and forms[0] in (BlockReward.form, ScoreReward.form):
            raise UsageError(f'"{form}" measures from the head, and {head} has no one position.')
    return parts


def _require(fits: bool, problem: str, choices: Sequence[str]) -> None:
    if not fits:
        listed = ", ".join(f'"{choice}"' for choice in choices) or "none"
        raise UsageError(f"{problem} Choices: {listed}.")
