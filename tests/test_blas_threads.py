"""Sampling holds BLAS to one thread for a moment, and must leave the caller's setting as it was."""

from concurrent.futures import ThreadPoolExecutor

from support import SQUARE, random_policy
from threadpoolctl import threadpool_info, threadpool_limits

import fastregions as fr
from fastregions.mapping.blas_threads import one_blas_thread


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_blocks_that_overlap_restore_the_setting():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        assert min(blas_threads(), default=1) == 1
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_sampling_from_several_threads_keeps_the_setting():
    policy = random_policy([16, 16], activation="tanh")
    fr.map_regions(policy, SQUARE, 16, "sample")  # Compiling may load another library.
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        list(pool.map(lambda _: fr.map_regions(policy, SQUARE, 16, "sample"), range(16)))
        assert blas_threads() == before
