"""The classes that a saved file can name. A tag, once released, keeps its meaning."""

from importlib import import_module
from typing import Any

_HOMES = {
    "classify.bayes": ["BayesClassifier", "NaiveBayes"],
    "classify.calibration": ["Calibration"],
    "data.schema": ["Schema"],
    "densities.factors.base": ["Rules"],
    "densities.factors.correlated": ["CorrelatedGaussians"],
    "densities.factors.diagonal": ["DiagonalGaussians"],
    "densities.factors.discrete": ["Categoricals", "Multinomials", "Poissons"],
    "densities.factors.histogram": ["Histograms"],
    "densities.family": ["Fit"],
    "densities.mixing": ["MixtureFamily", "Mixtures", "MixtureStatistics"],
    "densities.mixture": ["GaussianMixture", "Mixture"],
    "densities.product": ["ProductFamily", "Products", "ProductStatistics"],
    "densities.tabular": ["Gaussian", "Histogram", "Independent", "Mixed"],
    "dist.bernoulli": ["Bernoulli", "Beta"],
    "dist.binomial": ["BetaBinomial", "Binomial"],
    "dist.categorical": ["Categorical", "Dirichlet", "Multinomial"],
    "dist.half": ["HalfCauchy", "HalfNormal", "HalfStudentT"],
    "dist.hidden_markov": ["HiddenMarkov"],
    "dist.mixture": ["MixtureGeneral", "MixtureSameFamily"],
    "dist.multivariate_normal": ["MultivariateNormal", "NormalInverseWishart"],
    "dist.normal": ["LogNormal", "Normal", "NormalInverseGamma"],
    "dist.ordered": ["Ordered"],
    "dist.poisson": ["Gamma", "Poisson"],
    "dist.statistics": ["CoMoments", "Counts", "Moments"],
    "dist.student_t": ["Cauchy", "StudentT"],
    "dist.truncated": ["Truncated"],
    "dist.uniform": ["DiscreteUniform", "Flat", "HalfFlat", "Uniform"],
    "dist.weibull": ["Exponential", "Weibull"],
}
_MODULES = {tag: f"tunbridge.{home}" for home, tags in _HOMES.items() for tag in tags}


def tag_of(cls: type) -> str | None:
    return cls.__name__ if _MODULES.get(cls.__name__) == cls.__module__ else None


def class_of(tag: str) -> Any:
    if tag not in _MODULES:
        raise ValueError(f"it names {tag!r:.40}, which this release does not have")
    return getattr(import_module(_MODULES[tag]), tag)
