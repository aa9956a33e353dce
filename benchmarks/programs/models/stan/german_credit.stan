data {
  int N, D;
  matrix[N, D] X;
  array[N] int y;
}
parameters {
  real alpha;
  vector[D] beta;
}
model {
  alpha ~ normal(0, 5);
  beta ~ std_normal();
  y ~ bernoulli_logit_glm(X, alpha, beta);
}
