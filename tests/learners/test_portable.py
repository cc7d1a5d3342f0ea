"""Trees and tallies have the same bytes on every machine that runs these tests."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import portable
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenslice.learners.tally.algebra import Cholesky, product
from evenslice.learners.tally.rulers import fit_rulers
from evenslice.learners.tally.solving import _degrees_of_freedom

# Only a new TREES, TALLY or SERVING in store/numerics.py, or a new LightGBM, may change them.
EXPECTED = {
    "trees with costs": "508df633982bf36e",
    "trees by group, with bagging": "9a9ad0e6b5c199cf",
    "trees with goss": "be403e40cf93dfde",
    "trees on n-grams": "d3140eb8d0e20039",
    "tally on a table": "9141ce4a49b6d97b",
    "tally on n-grams": "040fc746738bbb74",
}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="promised only on x86-64")
seeds = st.integers(0, 2**32)


@on_x86
@pytest.mark.parametrize("case", portable.CASES)
def test_the_bytes_are_those_of_every_other_machine(case):
    assert portable.hash_of(case, threads=1) == EXPECTED[case]


@on_x86
@pytest.mark.slow
def test_old_kernels_and_more_threads_give_the_same_bytes():
    command = [sys.executable, portable.__file__, "3"]
    # Idle threads would otherwise spin, which is slow where there are fewer cores.
    sleeping = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}
    output = subprocess.check_output(command, env=os.environ | portable.OLD_KERNELS | sleeping)
    assert json.loads(output) == EXPECTED


@settings(max_examples=20)
@given(seed=seeds, inner=st.sampled_from([1, 2, 63, 64, 1_000]))
def test_a_product_is_precise_and_the_same_in_any_order_of_summing(seed, inner):
    random = np.random.default_rng(seed)
    # Large values of one sign give the largest partial sums.
    left = random.uniform(0.9, 1, (5, inner)) * 10.0 ** random.integers(-9, 9, (5, 1))
    right, order = random.uniform(0.9, 1, (inner, 4)), random.permutation(inner)
    assert product(left, right).tobytes() == product(left[:, order], right[order]).tobytes()
    np.testing.assert_allclose(product(left, right), left @ right, rtol=1e-11)


@settings(max_examples=15)
@given(seed=seeds, width=st.sampled_from([0, 1, 64, 65, 200]), ridge=st.sampled_from([1e-12, 3.0]))
def test_a_solution_predicts_as_lapack_s_does_even_with_repeated_features(seed, width, ridge):
    random = np.random.default_rng(seed)
    features = np.rint(random.normal(0, 32, (300, 40)))[:, random.integers(0, 40, width)]
    covariance, means = features.T @ features / 300, features[:3].T
    system = Cholesky(np.tril(covariance), np.full(width, ridge))
    assert (system.ridges < ridge + 1e-5 * covariance.diagonal()).all()
    # Products of the factor's columns are exact only if they are short, and of whole numbers.
    assert (system._upper % 1 == 0).all() and ((system._upper**2).sum(0) < 2**53).all()
    inverse = np.linalg.inv(covariance + np.diag(system.ridges))
    expected = features @ inverse @ means
    assert features @ system.solve(means) == pytest.approx(expected, abs=1e-3)
    assert _degrees_of_freedom(system) == pytest.approx(np.trace(covariance @ inverse), abs=3)


def test_a_step_is_the_nearest_power_of_two_even_at_the_square_root():
    root = 2**0.5
    for distance, step in [(np.nextafter(root, 0), 1), (root, 2), (0.3, 0.25), (96, 128)]:
        values = np.repeat([0.0, distance], [30, 20])[:, None]
        assert fit_rulers(values, np.arange(50))[0, 1] == step
