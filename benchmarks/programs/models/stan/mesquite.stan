#include flat_regression.stan
