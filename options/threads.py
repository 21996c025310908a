"""One thread for every library: the arrays are small, so more are no faster, and they would make
results depend on the number of cores."""

from functools import cache

import cv2
import torch
from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    torch.set_num_threads(1)  # which holds for the calling thread alone
    _limit_the_rest()


@cache
def _limit_the_rest() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
