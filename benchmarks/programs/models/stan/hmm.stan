data {
  int N;
  vector[N] y;
}
parameters {
  array[2] simplex[2] transition;
  positive_ordered[2] mu;
}
model {
  // The forward algorithm, written out because stanli has no hmm_marginal.
  vector[N] log_low = -0.5 * square(y - mu[1]);
  vector[N] log_high = -0.5 * square(y - mu[2]);
  vector[N] shifts = log_sum_exp(log_low, log_high);
  vector[N] low = exp(log_low - shifts);
  vector[N] high = exp(log_high - shifts);
  vector[N] evidence;
  real chance_of_low = 0.5;
  for (t in 1:N) {
    real joint_low = chance_of_low * low[t];
    real joint_high = (1 - chance_of_low) * high[t];
    evidence[t] = joint_low + joint_high;
    chance_of_low = (joint_low * transition[1, 1] + joint_high * transition[2, 1]) / evidence[t];
  }
  mu ~ normal([3, 10]', 1);
  target += log(evidence) + shifts;
}
