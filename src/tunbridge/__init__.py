"""Tunbridge: Bayesian learning in one library.

Names are imported on first use, so `import tunbridge` loads nothing heavy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tunbridge.runtime.errors import DataNotice, FitWarning, InputError, NotIdentifiable

if TYPE_CHECKING:
    from tunbridge import dist as dist
    from tunbridge import ep as ep
    from tunbridge import objective as objective
    from tunbridge.classify.aode.model import AODE as AODE
    from tunbridge.classify.bayes import BayesClassifier as BayesClassifier
    from tunbridge.classify.bayes import NaiveBayes as NaiveBayes
    from tunbridge.classify.one_shot.model import OneShotClassifier as OneShotClassifier
    from tunbridge.classify.probit import ProbitRegression as ProbitRegression
    from tunbridge.data.documents import read_documents as read_documents
    from tunbridge.data.files import read_table as read_table
    from tunbridge.densities.mixture import GaussianMixture as GaussianMixture
    from tunbridge.densities.mixture import Mixture as Mixture
    from tunbridge.densities.tabular import Gaussian as Gaussian
    from tunbridge.densities.tabular import Histogram as Histogram
    from tunbridge.densities.tabular import Independent as Independent
    from tunbridge.densities.tabular import Mixed as Mixed
    from tunbridge.densities.tabular import Student as Student
    from tunbridge.ensembles.averages import ModelAverage as ModelAverage
    from tunbridge.ensembles.averages import ParameterAverage as ParameterAverage
    from tunbridge.ensembles.subsets.model import AveragedRegression as AveragedRegression
    from tunbridge.gp import kernels as kernels
    from tunbridge.gp.classifier import GPClassifier as GPClassifier
    from tunbridge.gp.committee import CommitteeMachine as CommitteeMachine
    from tunbridge.gp.regressor import GPRegressor as GPRegressor
    from tunbridge.hmm.model import HMM as HMM
    from tunbridge.inference.abc.run import abc as abc
    from tunbridge.inference.forward import simulate as simulate
    from tunbridge.inference.infer import infer as infer
    from tunbridge.networks.bayesian import BayesianNetwork as BayesianNetwork
    from tunbridge.networks.markov import MarkovNetwork as MarkovNetwork
    from tunbridge.optimize.knowledge import KnowledgeGradient as KnowledgeGradient
    from tunbridge.optimize.minimizing import minimize as minimize
    from tunbridge.optimize.optimizer import Optimizer as Optimizer
    from tunbridge.optimize.optuna_sampler import OptunaSampler as OptunaSampler
    from tunbridge.optimize.space import Choice as Choice
    from tunbridge.optimize.space import Integer as Integer
    from tunbridge.optimize.space import Real as Real
    from tunbridge.posterior.comparison import compare as compare
    from tunbridge.posterior.posterior import Posterior as Posterior
    from tunbridge.programs.multilevel import Multilevel as Multilevel
    from tunbridge.programs.ode import odeint as odeint
    from tunbridge.programs.statements import deterministic as deterministic
    from tunbridge.programs.statements import factor as factor
    from tunbridge.programs.statements import minibatch as minibatch
    from tunbridge.programs.statements import observe as observe
    from tunbridge.programs.statements import sample as sample
    from tunbridge.programs.statements import scan as scan
    from tunbridge.regression.model import Regression as Regression
    from tunbridge.reporting import plot as plot
    from tunbridge.reporting.page import report as report
    from tunbridge.storage.file import load as load
    from tunbridge.storage.file import save as save
    from tunbridge.survival.model import BetaLogistic as BetaLogistic
    from tunbridge.topics.hdp import HDP as HDP
    from tunbridge.topics.lda import LDA as LDA
    from tunbridge.topics.nested.model import HierarchicalLDA as HierarchicalLDA

__version__ = "0.3.0"

_HOMES = {
    "AODE": "classify.aode.model",
    "AveragedRegression": "ensembles.subsets.model",
    "BayesClassifier": "classify.bayes",
    "BayesianNetwork": "networks.bayesian",
    "BetaLogistic": "survival.model",
    "Choice": "optimize.space",
    "CommitteeMachine": "gp.committee",
    "GPClassifier": "gp.classifier",
    "GPRegressor": "gp.regressor",
    "Gaussian": "densities.tabular",
    "GaussianMixture": "densities.mixture",
    "HDP": "topics.hdp",
    "HMM": "hmm.model",
    "HierarchicalLDA": "topics.nested.model",
    "Histogram": "densities.tabular",
    "Independent": "densities.tabular",
    "Integer": "optimize.space",
    "KnowledgeGradient": "optimize.knowledge",
    "LDA": "topics.lda",
    "MarkovNetwork": "networks.markov",
    "Mixed": "densities.tabular",
    "Mixture": "densities.mixture",
    "ModelAverage": "ensembles.averages",
    "Multilevel": "programs.multilevel",
    "NaiveBayes": "classify.bayes",
    "OneShotClassifier": "classify.one_shot.model",
    "Optimizer": "optimize.optimizer",
    "ParameterAverage": "ensembles.averages",
    "Posterior": "posterior.posterior",
    "ProbitRegression": "classify.probit",
    "Real": "optimize.space",
    "Regression": "regression.model",
    "Student": "densities.tabular",
    "abc": "inference.abc.run",
    "compare": "posterior.comparison",
    "deterministic": "programs.statements",
    "factor": "programs.statements",
    "infer": "inference.infer",
    "load": "storage.file",
    "minibatch": "programs.statements",
    "minimize": "optimize.minimizing",
    "observe": "programs.statements",
    "odeint": "programs.ode",
    "read_documents": "data.documents",
    "read_table": "data.files",
    "report": "reporting.page",
    "sample": "programs.statements",
    "save": "storage.file",
    "scan": "programs.statements",
    "simulate": "inference.forward",
}
_MODULES = {
    "dist": "dist",
    "ep": "ep",
    "kernels": "gp.kernels",
    "objective": "objective",
    "plot": "reporting.plot",
}

_EXTRAS = {"OptunaSampler": "optimize.optuna_sampler"}  # left out of `import *`

__all__ = ["DataNotice", "FitWarning", "InputError", "NotIdentifiable"]
__all__ += [*_HOMES, *_MODULES]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"tunbridge.{_MODULES[name]}")
    if name in _EXTRAS:
        return getattr(import_module(f"tunbridge.{_EXTRAS[name]}"), name)
    if name not in _HOMES:
        raise AttributeError(f"module 'tunbridge' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"tunbridge.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
