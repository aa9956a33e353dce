"""One contract over every family: densities, draws, batches and files."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tunbridge as tb
from tunbridge import dist

IMPROPER = {dist.Flat, dist.HalfFlat}
NO_LINEAR_MOMENTS = {dist.VonMises, dist.Ordered}


def test_the_contract_covers_every_exported_family(cases):
    exported = {
        c for c in vars(dist).values() if isinstance(c, type) and issubclass(c, dist.Distribution)
    }
    assert {c for c in exported if not c.__abstractmethods__} == IMPROPER | {
        type(case.ours) for case in cases.values()
    }


def test_density_matches_the_reference(case):
    ours = case.ours
    values = ours.sample(12, random_state=0)
    assert_allclose(ours.log_prob(values), [case.reference(value) for value in values], rtol=1e-10)
    assert_array_equal(
        ours.log_prob_inside(values.astype(float)), ours.log_prob(values), strict=True
    )
    assert ours.log_prob(case.outside) == -np.inf
    assert_allclose(
        ours.log_prob(np.full(ours.event_shape, np.nan)),
        0 if ours.sums_out_gaps else np.nan,
        atol=1e-14,
    )


def test_draws_lie_in_the_declared_support(case):
    ours, support = case.ours, case.ours.support
    values = ours.sample(500, random_state=0)
    low, high = support.limits
    assert support.contains(values).all()
    assert ((low <= values) & (values <= high)).all()
    assert support.event_ndim == len(ours.event_shape) == np.ndim(ours.sample(random_state=0))
    assert values.dtype.kind == ("i" if support.discrete else "f")
    assert_array_equal(ours.sample(500, random_state=0), values)


def moments(ours):
    try:
        return ours.mean, ours.variance
    except tb.InputError:
        return None


def test_draws_match_the_moments(case):
    ours, n = case.ours, 10_000
    if (
        type(ours) in NO_LINEAR_MOMENTS
        or moments(ours) is None
        or not np.isfinite(ours.variance).all()
    ):
        return
    values = ours.sample(n, random_state=1)
    for terms, expected in ((values, ours.mean), ((values - ours.mean) ** 2, ours.variance)):
        # About 400 comparisons at 4.5 standard errors: one seed in 400 raises a false alarm.
        assert (
            np.abs(terms.mean(axis=0) - expected) <= 4.5 * terms.std(axis=0) / np.sqrt(n) + 1e-12
        ).all()


def test_a_leading_axis_on_every_leaf_is_a_batch_axis(case):
    one = case.ours
    assert one.batch_shape == ()
    assert one.map(lambda leaf, _: leaf[None]).batch_shape == (1,)
    batch = one.map(lambda leaf, _: np.stack([leaf] * 7))
    values = batch.sample((2, 3), random_state=0)
    assert values.shape == (2, 3, 7, *one.event_shape)
    assert_allclose(batch.log_prob(values), one.log_prob(values))
    assert batch.log_prob_inside(values[0, 0, 0].astype(float)).shape == (7,)
    for many, single in zip(moments(batch) or (), moments(one) or (), strict=True):
        assert many.shape == (7, *one.event_shape)
        assert_allclose(many[0], single, atol=1e-15)


def test_each_leaf_alone_can_carry_the_batch(case):
    one = case.ours
    for chosen, _ in enumerate(one.leaves()):
        places = iter(range(100))
        batch = one.map(
            lambda leaf, _, places=places, chosen=chosen: (
                np.stack([leaf] * 7) if next(places) == chosen else leaf
            )
        )
        values = batch.sample(random_state=0)
        assert values.shape == (7, *one.event_shape)
        assert len(np.unique(batch.sample(30, random_state=0).swapaxes(0, 1), axis=0)) == 7
        assert_allclose(batch.log_prob(values[0]), np.full(7, one.log_prob(values[0])), strict=True)


def test_copies_and_saved_files_are_the_same_distribution(case, tmp_path):
    ours = case.ours
    values = ours.sample(5, random_state=0)
    tb.save(ours, tmp_path / "one.tb")
    for copy in (dataclasses.replace(ours), tb.load(tmp_path / "one.tb")):
        assert type(copy) is type(ours)
        assert_array_equal(copy.log_prob(values), ours.log_prob(values))
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(ours, dataclasses.fields(ours)[0].name, 0)


@pytest.mark.parametrize(
    ("flat", "at_minus_one"),
    [(dist.Flat(), 0), (dist.HalfFlat(), -np.inf), (dist.Truncated(dist.Flat(), low=0), -np.inf)],
)
def test_improper_densities_are_constant_and_refuse_to_draw(flat, at_minus_one, tmp_path):
    tb.save(flat, tmp_path / "flat.tb")
    assert_array_equal(tb.load(tmp_path / "flat.tb").log_prob([-1, 5]), [at_minus_one, 0])
    assert not flat.is_normalised
    with pytest.raises(tb.InputError, match="improper"):
        flat.sample()


def test_moments_that_diverge_are_infinite_or_undefined():
    inf, nan = np.inf, np.nan
    for ours, means, variances in [
        (dist.StudentT([1, 2, 4], 5), [nan, 5, 5], [nan, inf, 2]),
        (dist.HalfStudentT([1, 2, 4]), [inf, np.sqrt(2), 1], [inf, inf, 1]),
        (dist.InverseGamma([1, 2, 3]), [inf, 1, 0.5], [inf, inf, 0.25]),
        (dist.Pareto(1, [1, 2, 3]), [inf, 2, 1.5], [inf, inf, 0.75]),
        (dist.Cauchy(), nan, nan),
        (dist.HalfCauchy(), inf, inf),
        (dist.InverseWishart(2.5, np.eye(2)), [[inf, nan], [nan, inf]], [[inf, nan], [nan, inf]]),
    ]:
        assert_allclose(ours.mean, means)
        assert_allclose(ours.variance, variances)


def test_von_mises_draws_match_its_circular_moments(rng):
    ours, n = dist.VonMises(2.5 + 2 * np.pi, 3), 10_000
    turns = np.exp(1j * (ours.sample(n, rng) - ours.mean))
    assert_allclose(ours.mean, 2.5)
    assert abs(turns.mean() - (1 - ours.variance)) < 4.5 * turns.std() / np.sqrt(n)


def test_the_package_imports_nothing_heavy():
    heavy = {"jax", "numba", "sklearn", "scipy.stats"}
    script = f"import sys, tunbridge.dist; print({heavy} & set(sys.modules))"
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout
        == "set()\n"
    )
