"""Tunbridge: Bayesian learning in one library.

Names are imported on first use, so `import tunbridge` loads nothing heavy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tunbridge.runtime.errors import DataNotice, FitWarning, InputError

if TYPE_CHECKING:
    from tunbridge import dist as dist
    from tunbridge.classify.bayes import BayesClassifier as BayesClassifier
    from tunbridge.classify.bayes import NaiveBayes as NaiveBayes
    from tunbridge.data.files import read_table as read_table
    from tunbridge.densities.mixture import GaussianMixture as GaussianMixture
    from tunbridge.densities.mixture import Mixture as Mixture
    from tunbridge.densities.tabular import Gaussian as Gaussian
    from tunbridge.densities.tabular import Histogram as Histogram
    from tunbridge.densities.tabular import Independent as Independent
    from tunbridge.densities.tabular import Mixed as Mixed
    from tunbridge.reporting.page import report as report
    from tunbridge.storage.file import load as load
    from tunbridge.storage.file import save as save

__version__ = "0.1.0"

_HOMES = {
    "BayesClassifier": "classify.bayes",
    "Gaussian": "densities.tabular",
    "GaussianMixture": "densities.mixture",
    "Histogram": "densities.tabular",
    "Independent": "densities.tabular",
    "Mixed": "densities.tabular",
    "Mixture": "densities.mixture",
    "NaiveBayes": "classify.bayes",
    "load": "storage.file",
    "read_table": "data.files",
    "report": "reporting.page",
    "save": "storage.file",
}

__all__ = ["DataNotice", "FitWarning", "InputError", "dist"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> object:
    if name == "dist":
        return import_module("tunbridge.dist")
    if name not in _HOMES:
        raise AttributeError(f"module 'tunbridge' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"tunbridge.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
