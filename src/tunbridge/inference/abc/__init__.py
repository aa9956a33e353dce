"""Approximate Bayesian computation: inference from a simulator, without a likelihood."""
