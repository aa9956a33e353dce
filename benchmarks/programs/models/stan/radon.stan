data {
  int N, J;
  array[N] int county_idx;
  vector[N] floor_measure, log_radon;
}
parameters {
  real mu_a, mu_b;
  real<lower=0> sigma_a, sigma_b, sigma;
  vector[J] a_raw, b_raw;
}
transformed parameters {
  vector[J] a = mu_a + sigma_a * a_raw;
  vector[J] b = mu_b + sigma_b * b_raw;
}
model {
  mu_a ~ normal(0, 10);
  mu_b ~ normal(0, 10);
  sigma_a ~ std_normal();
  sigma_b ~ std_normal();
  sigma ~ std_normal();
  a_raw ~ std_normal();
  b_raw ~ std_normal();
  log_radon ~ normal(a[county_idx] + b[county_idx] .* floor_measure, sigma);
}
