"""Plots of posteriors and models. Each is a Matplotlib figure; pyplot is left alone.

All take `ax=`: an `Axes`, a `SubFigure` or a `Figure` to draw in, whose whole figure they return.
A plot of several panels divides the room, and so replaces an `Axes`.
"""

from tunbridge.reporting.clusters import clusters
from tunbridge.reporting.forest import forest
from tunbridge.reporting.inclusion import inclusion
from tunbridge.reporting.network import network
from tunbridge.reporting.predictive import predictive
from tunbridge.reporting.regimes import regimes
from tunbridge.reporting.retention import survival
from tunbridge.reporting.shrinkage import shrinkage
from tunbridge.reporting.studies import convergence, partial_dependence
from tunbridge.reporting.topics import topics
from tunbridge.reporting.trace import trace
from tunbridge.reporting.transitions import transitions

__all__ = [
    "clusters",
    "convergence",
    "forest",
    "inclusion",
    "network",
    "partial_dependence",
    "predictive",
    "regimes",
    "shrinkage",
    "survival",
    "topics",
    "trace",
    "transitions",
]
