data {
  int N, D;
  matrix[N, D] X;
  array[N] int y;
}
parameters {
  vector[D] beta;
}
model {
  y ~ bernoulli_logit_glm(X, 0, beta);
}
