// Hierarchical ci_loops with Stan's own Wiener density, and outliers.
// The last parameters are drift_scale, boundary, non_decision_time and outlier_rate.
#include jardri.stan
data {
#include people_data.stan
  int N;
  array[N] int person, row_belief;
  vector[N] side, time;
}
transformed data {
  vector[N] stray_density = -log2() - 2 * log1p(time);
}
#include people_parameters.stan
model {
#include people_prior.stan
#include loops_belief.stan
  vector[P] drift_scale = exp(link[:, 5]);
  vector[P] boundary = exp(link[:, 6]);
  vector[P] delay = exp(link[:, 7]);
  vector[P] log_stray = log_inv_logit(link[:, 8]);
  vector[P] log_decided = log1m_inv_logit(link[:, 8]);
  vector[P] earliest = delay + square(boundary) / 400;
  vector[P] latest = delay + square(boundary) * 20;
  vector[N] drift = side .* belief[row_belief] .* drift_scale[person];
  vector[N] density = stray_density + log_stray[person];
  for (i in 1:N) {
    int p = person[i];
    // Outside these times a decision is negligible beside an outlier, and wiener_lpdf underflows to a NaN gradient.
    if (time[i] > earliest[p] && time[i] < latest[p])
      density[i] = log_sum_exp(density[i], log_decided[p] + wiener_lpdf(time[i] | boundary[p], delay[p], 0.5, drift[i]));
  }
  target += sum(density);
}
