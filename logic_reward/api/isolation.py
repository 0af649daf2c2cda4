"""Isolation of a fit from the global state of the calling program."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.backends import cudnn


@contextmanager
def isolate_global_state() -> Iterator[None]:
    """Run on one thread, and restore the global random generators on exit.

    The arrays are too small to gain from threads, and one thread makes the sums reproducible.
    """
    thread_count, python_state = torch.get_num_threads(), random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002 (SB3 seeds this generator)
    # SB3 also seeds every GPU, and sets these two flags when it runs on one.
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    cudnn_flags = cudnn.deterministic, cudnn.benchmark
    try:
        with threadpool_limits(1), torch.random.fork_rng(devices=gpus):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(thread_count)
        cudnn.deterministic, cudnn.benchmark = cudnn_flags
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
