"""Plots of a posterior. Each returns a Matplotlib figure, and leaves pyplot's state alone."""

from tunbridge.reporting.forest import forest
from tunbridge.reporting.predictive import predictive
from tunbridge.reporting.trace import trace

__all__ = ["forest", "predictive", "trace"]
