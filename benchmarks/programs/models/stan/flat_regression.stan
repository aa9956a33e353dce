data {
  int N, D;
  matrix[N, D] X;
  vector[N] y;
}
parameters {
  vector[D] beta;
  real<lower=0> sigma;
}
model {
  y ~ normal_id_glm(X, 0, beta, sigma);
}
