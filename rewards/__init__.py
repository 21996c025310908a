"""Rewards made from what objects are seen to do. Each defines one option."""

from rewards.base import Reward
from rewards.block_reward import BlockReward
from rewards.bounce_reward import BounceReward
from rewards.changepoint_reward import ChangepointReward
from rewards.event_rewards import AvoidReward, HitReward, RideReward, SpawnReward, TouchReward
from rewards.hop_reward import HopReward
from rewards.imitation import DrilReward, GailReward
from rewards.push_reward import PushReward

__all__ = [
    "AvoidReward",
    "BlockReward",
    "BounceReward",
    "ChangepointReward",
    "DrilReward",
    "GailReward",
    "HitReward",
    "HopReward",
    "PushReward",
    "Reward",
    "RideReward",
    "SpawnReward",
    "TouchReward",
]
