"""Averages over models: of any estimators, of their settings, and of subsets of predictors."""
