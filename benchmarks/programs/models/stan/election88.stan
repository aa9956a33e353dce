data {
  int N, D, n_age, n_edu, n_age_edu, n_state, n_region_full;
  matrix[N, D] X;
  array[N] int age, edu, age_edu, state, region_full, y;
}
parameters {
  vector[D] beta;
  vector<lower=0>[5] scales;
  vector[n_age] by_age_raw;
  vector[n_edu] by_edu_raw;
  vector[n_age_edu] by_age_edu_raw;
  vector[n_state] by_state_raw;
  vector[n_region_full] by_region_raw;
}
transformed parameters {
  vector[n_age] by_age = scales[1] * by_age_raw;
  vector[n_edu] by_edu = scales[2] * by_edu_raw;
  vector[n_age_edu] by_age_edu = scales[3] * by_age_edu_raw;
  vector[n_state] by_state = scales[4] * by_state_raw;
  vector[n_region_full] by_region = scales[5] * by_region_raw;
}
model {
  vector[N] effects = by_age[age] + by_edu[edu] + by_age_edu[age_edu] + by_state[state]
                      + by_region[region_full];
  beta ~ normal(0, 10);
  scales ~ std_normal();
  by_age_raw ~ std_normal();
  by_edu_raw ~ std_normal();
  by_age_edu_raw ~ std_normal();
  by_state_raw ~ std_normal();
  by_region_raw ~ std_normal();
  y ~ bernoulli_logit_glm(X, effects, beta);
}
