"""Probability distributions, their sufficient statistics and their conjugate priors."""

from tunbridge.dist.base import Distribution
from tunbridge.dist.bernoulli import Bernoulli, Beta
from tunbridge.dist.beta_proportion import BetaProportion
from tunbridge.dist.binomial import BetaBinomial, Binomial
from tunbridge.dist.categorical import Categorical, Dirichlet, Multinomial
from tunbridge.dist.censored import (
    Censored,
    IntervalCensoredDistribution,
    LeftCensoredDistribution,
    RightCensoredDistribution,
)
from tunbridge.dist.conjugate import ConjugatePrior, ExponentialFamily
from tunbridge.dist.dirichlet_multinomial import DirichletMultinomial
from tunbridge.dist.extremes import Gumbel, Lomax, Pareto
from tunbridge.dist.half import HalfCauchy, HalfNormal, HalfStudentT
from tunbridge.dist.hidden_markov import HiddenMarkov
from tunbridge.dist.inverse_gamma import Chi2, InverseGamma
from tunbridge.dist.laplace import Laplace
from tunbridge.dist.lkj import LKJ, LKJCholesky
from tunbridge.dist.logistic import Logistic, OrderedLogistic
from tunbridge.dist.mixture import Mixture, MixtureGeneral, MixtureSameFamily
from tunbridge.dist.multivariate_normal import MultivariateNormal, NormalInverseWishart
from tunbridge.dist.multivariate_student_t import MultivariateStudentT
from tunbridge.dist.negative_binomial import Geometric, NegativeBinomial, NegativeBinomial2
from tunbridge.dist.normal import LogNormal, Normal, NormalInverseGamma
from tunbridge.dist.ordered import Ordered
from tunbridge.dist.poisson import Gamma, Poisson
from tunbridge.dist.random_walk import GaussianRandomWalk
from tunbridge.dist.statistics import CoMoments, Counts, Moments
from tunbridge.dist.student_t import Cauchy, StudentT
from tunbridge.dist.truncated import (
    Truncated,
    TruncatedCauchy,
    TruncatedDistribution,
    TruncatedNormal,
)
from tunbridge.dist.uniform import DiscreteUniform, Flat, HalfFlat, Uniform
from tunbridge.dist.von_mises import VonMises
from tunbridge.dist.weibull import Exponential, Weibull
from tunbridge.dist.wishart import InverseWishart, Wishart
from tunbridge.dist.zero_inflated import (
    ZeroInflated,
    ZeroInflatedDistribution,
    ZeroInflatedNegativeBinomial2,
    ZeroInflatedPoisson,
)

__all__ = [
    "LKJ",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "BetaProportion",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "Chi2",
    "CoMoments",
    "ConjugatePrior",
    "Counts",
    "Dirichlet",
    "DirichletMultinomial",
    "DiscreteUniform",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "Flat",
    "Gamma",
    "GaussianRandomWalk",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "HiddenMarkov",
    "IntervalCensoredDistribution",
    "InverseGamma",
    "InverseWishart",
    "LKJCholesky",
    "Laplace",
    "LeftCensoredDistribution",
    "LogNormal",
    "Logistic",
    "Lomax",
    "Mixture",
    "MixtureGeneral",
    "MixtureSameFamily",
    "Moments",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateStudentT",
    "NegativeBinomial",
    "NegativeBinomial2",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Ordered",
    "OrderedLogistic",
    "Pareto",
    "Poisson",
    "RightCensoredDistribution",
    "StudentT",
    "Truncated",
    "TruncatedCauchy",
    "TruncatedDistribution",
    "TruncatedNormal",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "ZeroInflated",
    "ZeroInflatedDistribution",
    "ZeroInflatedNegativeBinomial2",
    "ZeroInflatedPoisson",
]
