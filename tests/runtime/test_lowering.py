"""What regspec compiles in its own way gives the same results as Python, which runs the same functions."""

import gc
from itertools import product

import numba
import numpy as np
import pytest

from regspec.runtime.compiling import inlined, kernel, subroutine

NONE_YET = -1
BOUNDS = range(-7, 8)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """The tests compile, even if an earlier run has."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def assert_same_as_python(function, cases):
    compiled = kernel(function)
    for case in cases:
        np.testing.assert_equal(compiled(*case), function(*case), err_msg=str(case))


def test_a_range_of_any_direction_visits_the_same_numbers():
    def digits(start, stop, step):
        total = 0
        for number in range(start, stop, step):
            total = 3 * total + number
        for number in range(start, stop):
            total += number * number
        for number in range(stop):
            total -= number
        return total

    assert_same_as_python(digits, product(BOUNDS, BOUNDS, (-3, -1, 1, 2, 5)))


@inlined
def weighted_sum(vector):
    """A view is read by its indices, and also by numba's iterator, which follows its strides."""
    total = 1000.0 * vector.size
    for i in range(len(vector)):
        total += (i + 1) * vector[i]
    for value in vector:
        total += value / 8
    return total


@pytest.mark.parametrize("order", ["C", "F"])
def test_indices_and_slices_count_from_the_end_and_are_clipped(order):
    @kernel
    def parts(cube, row, start, stop):
        block = cube[row, start:stop]
        sums = 0.0
        for inner in range(len(block)):
            sums += weighted_sum(block[inner])
        line = cube[-1, row]
        return (
            cube[row, -2, np.uint64(1)],
            weighted_sum(cube[1, row, start:stop]),
            weighted_sum(line[start:]) - weighted_sum(line[:stop]),
            weighted_sum(cube[row][start:stop, 2]),
            weighted_sum(line[start:stop:2]),
            block.shape,
            sums,
        )

    cube = np.asarray(np.random.default_rng(0).integers(-99, 99, (3, 4, 5)), float, order=order)
    total = weighted_sum.py_func
    for row, start, stop in product(range(-3, 3), BOUNDS, BOUNDS):
        line = cube[-1, row]
        assert parts(cube, row, start, stop) == (
            cube[row, -2, 1],
            total(cube[1, row, start:stop]),
            total(line[start:]) - total(line[:stop]),
            total(cube[row, start:stop, 2]),
            total(line[start:stop:2]),
            cube[row, start:stop].shape,
            sum(map(total, cube[row, start:stop])),
        )


def test_writing_through_a_returned_view_converts_the_value_and_changes_one_element():
    @subroutine
    def tail(matrix, row):
        return matrix[row, 1:]

    @kernel
    def write(matrix, flags):
        tail(matrix, -2)[-1] = 7
        matrix[0, 0] += 0.5
        flags[1] = matrix[0, 0] > 0

    matrix = np.zeros((3, 3), np.float32)
    flags = np.zeros(3, bool)
    write(matrix, flags)
    assert matrix.tolist() == [[0.5, 0, 0], [0, 0, 7], [0, 0, 0]]
    assert flags.tolist() == [False, True, False]


def test_min_max_and_powers_treat_nan_and_mixed_types_alike():
    def arithmetic(x, y, k):
        return min(x, y), max(x, y), max(k, x, y), min(k, 2), x**2, k**3, (k + 9) ** -1.0

    numbers = (-2.5, 0.0, 3.0, np.inf, np.nan)
    assert_same_as_python(arithmetic, product(numbers, numbers, (-1, 7)))


def test_division_rounds_down_and_other_operators_agree_for_either_sign():
    def operators(k, m, x):
        total = k
        total += m
        total *= 3
        whole = k // m, k % m, k >> 1, k & m, -k, total
        return whole, k / m, x // m, x % m, k - x, k < x, k == m, k in (NONE_YET, 2), k not in (m, 0)

    # The divisors are powers of 2, since kernels may multiply by a reciprocal.
    assert_same_as_python(operators, product(BOUNDS, (-4, -1, 2), (-2.5, 3.0)))


def test_a_variable_keeps_its_value_across_branches_and_turns_of_a_loop():
    def last_rise(values):
        found = NONE_YET
        previous = values[0]
        for i in range(len(values)):
            if values[i] > previous:
                found = i
            previous = values[i]
        if found != NONE_YET:
            size = values[found]
        return size if found != NONE_YET else NONE_YET

    assert_same_as_python(last_rise, [(np.array(values),) for values in product(range(3), repeat=4)])


def test_numbas_check_of_bounds_still_applies(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)

    @subroutine
    def element(matrix, row, column):
        return matrix[row, 1:][column]

    read = kernel(lambda matrix, row, column: element(matrix, row, column))
    assert read(np.eye(3), -1, 1) == 1
    for row, column in [(3, 0), (-4, 0), (0, 2), (0, -3)]:
        with pytest.raises(IndexError):
            read(np.eye(3), row, column)


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_compiling_leaves_the_garbage_collector_as_it_was_even_if_it_fails(switch):
    switch()
    try:
        with pytest.raises(numba.TypingError):
            kernel(lambda x: x.no_such_field)(1.0)
        assert gc.isenabled() == (switch is gc.enable)
    finally:
        gc.enable()
