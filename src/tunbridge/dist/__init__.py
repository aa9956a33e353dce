"""Probability distributions, their sufficient statistics and their conjugate priors."""

from tunbridge.dist.base import Distribution
from tunbridge.dist.bernoulli import Bernoulli, Beta
from tunbridge.dist.binomial import BetaBinomial, Binomial
from tunbridge.dist.categorical import Categorical, Dirichlet, Multinomial
from tunbridge.dist.conjugate import ConjugatePrior, ExponentialFamily
from tunbridge.dist.half import HalfCauchy, HalfNormal, HalfStudentT
from tunbridge.dist.hidden_markov import HiddenMarkov
from tunbridge.dist.mixture import Mixture, MixtureGeneral, MixtureSameFamily
from tunbridge.dist.multivariate_normal import MultivariateNormal, NormalInverseWishart
from tunbridge.dist.normal import LogNormal, Normal, NormalInverseGamma
from tunbridge.dist.ordered import Ordered
from tunbridge.dist.poisson import Gamma, Poisson
from tunbridge.dist.statistics import CoMoments, Counts, Moments
from tunbridge.dist.student_t import Cauchy, StudentT
from tunbridge.dist.truncated import (
    Truncated,
    TruncatedCauchy,
    TruncatedDistribution,
    TruncatedNormal,
)
from tunbridge.dist.uniform import DiscreteUniform, Flat, HalfFlat, Uniform
from tunbridge.dist.weibull import Exponential, Weibull

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "CoMoments",
    "ConjugatePrior",
    "Counts",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "HiddenMarkov",
    "LogNormal",
    "Mixture",
    "MixtureGeneral",
    "MixtureSameFamily",
    "Moments",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Ordered",
    "Poisson",
    "StudentT",
    "Truncated",
    "TruncatedCauchy",
    "TruncatedDistribution",
    "TruncatedNormal",
    "Uniform",
    "Weibull",
]
