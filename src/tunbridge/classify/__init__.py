"""Generative classifiers: one density a class, and Bayes' rule."""
