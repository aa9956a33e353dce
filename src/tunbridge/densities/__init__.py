"""Densities over tables: products of column families, and mixtures of any density."""
