"""Rewards made from the modes of an object's motion. Each defines one option."""

from rewards.bounce_reward import BounceReward
from rewards.changepoint_reward import ChangepointReward

__all__ = ["BounceReward", "ChangepointReward"]
