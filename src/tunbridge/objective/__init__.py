"""Objective priors, default Bayes factors, and Bayes' formula forwards and in reverse."""

from tunbridge.objective.conjugate import Update, update
from tunbridge.objective.evidence import BayesFactor
from tunbridge.objective.ibf import ibf_sample
from tunbridge.objective.inverse import Marginals, inverse_bayes
from tunbridge.objective.jeffreys import jeffreys_prior
from tunbridge.objective.linear import regression_test, t_test
from tunbridge.objective.reference import reference_prior
from tunbridge.objective.tables import contingency_test, proportion_test
from tunbridge.objective.tabulated import Tabulated

__all__ = [
    "BayesFactor",
    "Marginals",
    "Tabulated",
    "Update",
    "contingency_test",
    "ibf_sample",
    "inverse_bayes",
    "jeffreys_prior",
    "proportion_test",
    "reference_prior",
    "regression_test",
    "t_test",
    "update",
]
