"""One thread for every library: the arrays are small, so more are no faster, and they would make
results depend on the number of cores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
import torch
from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """Also a decorator. The caller's own numbers of threads come back afterwards."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.enter_context(threadpool_limits(1))
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        yield
