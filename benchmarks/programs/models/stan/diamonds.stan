data {
  int N, D;
  matrix[N, D] X;
  vector[N] y;
}
parameters {
  vector[D] b;
  real Intercept;
  real<lower=0> sigma;
}
model {
  b ~ std_normal();
  Intercept ~ student_t(3, 8, 10);
  sigma ~ student_t(3, 0, 10);
  y ~ normal_id_glm(X, Intercept, b, sigma);
}
