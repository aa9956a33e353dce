data {
  int I, J;
  array[I, J] int y;
}
parameters {
  real<lower=0> sigma_theta, sigma_a, sigma_b;
  real mu_b;
  vector[J] theta_raw;
  vector[I] a_raw, b;
}
transformed parameters {
  vector[J] theta = sigma_theta * theta_raw;
  vector[I] a = exp(sigma_a * a_raw);
}
model {
  sigma_theta ~ cauchy(0, 2);
  sigma_a ~ cauchy(0, 2);
  sigma_b ~ cauchy(0, 2);
  mu_b ~ normal(0, 5);
  theta_raw ~ std_normal();
  a_raw ~ std_normal();
  b ~ normal(mu_b, sigma_b);
  for (i in 1:I) {
    y[i] ~ bernoulli_logit(a[i] * (theta - b[i]));
  }
}
