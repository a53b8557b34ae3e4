"""The custom pipeline's short cuts compute what plain Numba does."""

import os
from itertools import product
from pathlib import Path

import numba
import numpy as np
from support import run_python

from fastregions.kernels.jit import helper, kernel, shared_with_python, subroutine


def ours_and_plain(function):
    plain = numba.njit(error_model="numpy")(function)
    return kernel(function), plain


def arithmetic(whole, small, real):
    total = whole
    total += small
    divisions = whole // small, whole % small, whole / small, real // small, real % small, whole // 0
    return total, divisions, whole >> 1, small << 40, whole & small, real**2, small**3, whole < real


def test_operators_on_mixed_types():
    ours, plain = ours_and_plain(arithmetic)
    for arguments in product([-7, 2**62], [np.int32(-3), np.int32(5)], [-2.25, 1e300]):
        assert ours(*arguments) == plain(*arguments)


def shuffle(cube, strided, narrow, i, unsigned):
    cube[i, -1, unsigned] += cube[1][i, -2]
    strided[i, 1] = cube[-1, i, 3]
    narrow[unsigned] = cube[i, i, i]
    return narrow[i] + strided[0, i]


def test_indexing():
    def outcome(function, i):
        cube = np.random.default_rng(0).normal(0, 30, (2, 3, 4))
        arrays = cube, np.arange(12.0).reshape(3, 4)[:, ::2], np.zeros(5, np.int16)
        returned = function(*arrays, np.int16(i), np.uint8(2))
        return returned, [array.tolist() for array in arrays]

    ours, plain = ours_and_plain(shuffle)
    for i in range(-2, 2):
        assert outcome(ours, i) == outcome(plain, i)


@shared_with_python
def doubled(value):
    return 2 * value


@subroutine
def difference(first, second):
    return doubled(first) - second


@helper
def plus_length(value, array):
    if array is None:
        return value
    return value + len(array)


@kernel
def call_helpers(array):
    return difference(5, 1), difference(second=5, first=0.5), plus_length(1, None), plus_length(1, array)


def test_helpers_take_keywords_none_and_several_types():
    assert call_helpers(np.zeros(3)) == (9, -4.0, 1, 4)
    assert doubled(4) == 8


def test_a_newer_numba_compiles_with_its_own_pipeline(tmp_path):
    code = """
import sys, numba, numpy as np
numba.version_info = numba.version_info._replace(short=(99, 0))
from test_compiler import call_helpers
print(call_helpers(np.zeros(3)), "fastregions.kernels.compiler" in sys.modules)
"""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(code, cwd=Path(__file__).parent, env=variables) == "(9, -4.0, 1, 4) False\n"
