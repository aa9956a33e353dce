"""Probability distributions, their sufficient statistics and their conjugate priors."""

from tunbridge.dist.base import Distribution
from tunbridge.dist.bernoulli import Bernoulli, Beta
from tunbridge.dist.categorical import Categorical, Dirichlet, Multinomial
from tunbridge.dist.conjugate import ConjugatePrior, ExponentialFamily
from tunbridge.dist.multivariate_normal import MultivariateNormal, NormalInverseWishart
from tunbridge.dist.normal import LogNormal, Normal, NormalInverseGamma
from tunbridge.dist.poisson import Gamma, Poisson
from tunbridge.dist.statistics import CoMoments, Counts, Moments

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "CoMoments",
    "ConjugatePrior",
    "Counts",
    "Dirichlet",
    "Distribution",
    "ExponentialFamily",
    "Gamma",
    "LogNormal",
    "Moments",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Poisson",
]
