"""ABC beside pyABC, on simulators whose summaries have a known likelihood to check against."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import tunbridge as tb

SEEDS, PEER_BUDGET, POPULATIONS = range(3), 20_000, (200, 600)


class Problem(NamedTuple):
    """`simulate` and `log_likelihood` take parameters on the last axis."""

    bounds: dict[str, tuple[float, float]]
    truth: list[float]
    simulate: Callable[[Any, np.random.Generator], Any]
    log_likelihood: Callable[[Any, Any], Any]


def _gaussian(theta: Any, rng: np.random.Generator) -> Any:
    x = theta[..., :1] + theta[..., 1:] * rng.standard_normal((*theta.shape[:-1], 50))
    return np.stack([x.mean(axis=-1), x.std(axis=-1)], axis=-1)


def _gaussian_likelihood(theta: Any, s: Any) -> Any:
    mean, sd = theta.T
    return -50 * (np.log(sd) + (s[1] ** 2 + (s[0] - mean) ** 2) / (2 * sd**2))


_GAPS = np.full(8, 125)  # between the octiles of 999 draws


def _quantile(theta: Any, z: Any) -> Any:
    a, b, g, k = (theta[..., [i]] for i in range(4))
    return a + b * (1 + 0.8 * np.tanh(g * z / 2)) * (1 + z**2) ** k * z


def _g_and_k(theta: Any, rng: np.random.Generator) -> Any:
    sums = rng.gamma(_GAPS, size=(*theta.shape[:-1], 8)).cumsum(axis=-1)
    return _quantile(theta, special.ndtri(sums[..., :-1] / sums[..., -1:]))


def _g_and_k_likelihood(theta: Any, s: Any) -> Any:
    z = np.zeros((len(theta), 7))
    for step in 4 / 2 ** np.arange(32):
        z += np.where(_quantile(theta, z) < s, step, -step)
    slopes = (_quantile(theta, z + 1e-5) - _quantile(theta, z - 1e-5)) / 2e-5
    shares = np.diff(special.ndtr(z), prepend=0, append=1)
    return np.log(shares) @ (_GAPS - 1) - (z**2 / 2 + np.log(slopes)).sum(axis=1)


_PEOPLE, _WEEKS = 1000, 12


def _risk(theta: Any, cases: Any) -> Any:
    return -np.expm1(-(theta[..., 0] * cases + theta[..., 1]) / _PEOPLE)


def _epidemic(theta: Any, rng: np.random.Generator) -> Any:
    """Weekly cases of a chain-binomial outbreak, with spread within a town and from outside it."""
    well, cases = _PEOPLE, [5]
    for _ in range(_WEEKS):
        cases.append(rng.binomial(well, _risk(theta, cases[-1])))
        well = well - cases[-1]
    return np.stack(cases[1:], axis=-1)


def _epidemic_likelihood(theta: Any, s: Any) -> Any:
    well, risks = _PEOPLE - s.cumsum() + s, _risk(theta[:, None], np.append(5, s[:-1]))
    return stats.binom.logpmf(s, well, risks).sum(axis=1)


PROBLEMS = {
    "Gaussian": Problem(
        {"mean": (-10, 10), "sd": (0.1, 10)}, [2, 1.5], _gaussian, _gaussian_likelihood
    ),
    "g-and-k": Problem(
        dict.fromkeys("abgk", (0, 10)), [3, 1, 2, 0.5], _g_and_k, _g_and_k_likelihood
    ),
    "epidemic": Problem(
        {"r": (0, 5), "imports": (0, 20)}, [1.5, 3], _epidemic, _epidemic_likelihood
    ),
}


def exact(problem: Problem, observed: Any) -> Any:
    """Draws by differential-evolution Metropolis on the true likelihood."""
    rng, (low, high) = np.random.default_rng(0), np.transpose(list(problem.bounds.values()))
    theta, kept = problem.truth * rng.normal(1, 0.02, (500, len(low))), []
    logs = problem.log_likelihood(theta, observed)
    for step in range(600):
        moved = theta + 0.7 * (rng.permutation(theta) - rng.permutation(theta))
        with np.errstate(all="ignore"):
            new = problem.log_likelihood(moved, observed)
        taken = ((low < moved) & (moved < high)).all(axis=1) & (
            new > logs - rng.exponential(size=500)
        )
        theta, logs = np.where(taken[:, None], moved, theta), np.where(taken, new, logs)
        kept += [theta] * (step >= 200 and step % 10 == 0)
    return np.vstack(kept)


def error(draws: Any, weights: Any, reference: Any) -> float:
    """The Wasserstein distance of each marginal, in the true posterior's sds, averaged."""
    pairs = zip(draws.T, reference.T, strict=True)
    return float(np.mean([stats.wasserstein_distance(a, b, weights) / b.std() for a, b in pairs]))


def ours(problem: Problem, observed: Any, budget: int, seed: int, **settings: Any) -> tuple:
    priors = {name: tb.dist.Uniform(*ends) for name, ends in problem.bounds.items()}

    def simulator(params: dict[str, Any], rng: np.random.Generator) -> Any:
        return problem.simulate(np.array(list(params.values())).T, rng)

    start = time.perf_counter()
    post = tb.abc(simulator, priors, observed, budget=budget, random_state=seed, **settings)
    return time.perf_counter() - start, np.column_stack([own[0] for own in post.values()]), None


def _pyabc(problem: Problem, observed: Any, population: int, seed: int) -> tuple:
    import pyabc

    logging.getLogger("ABC").setLevel(logging.ERROR)
    np.random.seed(seed)  # noqa: NPY002
    rng, names = np.random.default_rng(seed), list(problem.bounds)
    prior = {name: pyabc.RV("uniform", a, b - a) for name, (a, b) in problem.bounds.items()}
    start = time.perf_counter()
    run = pyabc.ABCSMC(
        lambda p: {"s": problem.simulate(np.array([p[name] for name in names]), rng)},
        pyabc.Distribution(**prior),
        pyabc.AdaptivePNormDistance(p=2, scale_function=pyabc.distance.mad),
        population,
        sampler=pyabc.SingleCoreSampler(),
    )
    with tempfile.TemporaryDirectory() as folder:
        run.new(f"sqlite:///{folder}/run.db", {"s": observed})
        history = run.run(max_total_nr_simulations=PEER_BUDGET)
        seconds, (frame, weights) = time.perf_counter() - start, history.get_distribution()
        return seconds, frame[names].to_numpy(), weights, history.total_nr_simulations


def _rows() -> Iterator[list[str]]:
    yield [
        *("Simulator", "pyABC: simulations, error, time", "Ours with half: error", "Unadjusted"),
        *("With an eighth", "Time", "Vectorised", "Ratio"),
    ]
    for name, problem in PROBLEMS.items():
        results = {population: [] for population in POPULATIONS}
        for seed in SEEDS:
            observed = problem.simulate(
                np.array(problem.truth, float), np.random.default_rng(100 + seed)
            )
            reference = exact(problem, observed)
            for population, found in results.items():
                seconds, *sample, n = _pyabc(problem, observed, population, seed)
                runs = [
                    ours(problem, observed, n // 2, seed),
                    ours(problem, observed, n // 2, seed, vectorized=True),
                    ours(problem, observed, n // 2, seed, vectorized=True, adjust=False),
                    ours(problem, observed, n // 8, seed, vectorized=True),
                ]
                errors = [
                    error(*own, reference) for own in (sample, *(run[1:] for run in runs[1:]))
                ]
                found.append([*errors, n, seconds, runs[0][0], runs[1][0]])
        best = min((np.mean(found, axis=0) for found in results.values()), key=lambda row: row[0])
        peer, half, plain, eighth, n, seconds, looped, vectorised = best
        yield [
            *(name, f"{n:,.0f}, {peer:.2f}, {seconds:.1f} s"),
            *(f"{own:.2f}" for own in (half, plain, eighth)),
            *(f"{looped:.2f} s", f"{vectorised:.3f} s", f"{seconds / vectorised:.0f}"),
        ]


TABLES = {"ABC": _rows}
