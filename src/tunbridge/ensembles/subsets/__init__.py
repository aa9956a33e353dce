"""Linear regression, averaged over which predictors it has."""
