"""The reward classes by their forms, and lists of rewards as JSON."""

from collections.abc import Sequence
from typing import Any

from rewards.base import Reward
from rewards.block_reward import BlockReward
from rewards.bounce_reward import BounceReward
from rewards.changepoint_reward import ChangepointReward
from rewards.event_rewards import AvoidReward, HitReward, RideReward, SpawnReward, TouchReward
from rewards.hop_reward import HopReward
from rewards.push_reward import PushReward
from rewards.score_reward import ScoreReward
from rollouts.util.plugins import look_up, name_in

reward_forms: dict[str, type[Reward]] = {
    reward.form: reward
    for reward in (
        *(ChangepointReward, HopReward, BounceReward, PushReward, BlockReward, ScoreReward),
        *(TouchReward, AvoidReward, RideReward, SpawnReward, HitReward),
    )
}


def reward_class(name: str) -> type[Reward]:
    """A built-in form, or `module:Class`."""
    return look_up("reward form", name, reward_forms, Reward)


def rewards_from_json(content: Sequence[dict[str, Any]]) -> list[Reward]:
    return [reward_class(r.get("class") or r["form"]).from_json(r) for r in content]


def rewards_to_json(rewards: Sequence[Reward]) -> list[dict[str, Any]]:
    return [r.to_json() | {"class": name_in(reward_forms, type(r))} for r in rewards]
