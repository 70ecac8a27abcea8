// Hierarchical ci_full with advisers' confidence (the fifth parameter) and a bias (the sixth).
// Advisers who say the same are one entry of the sparse matrix, and mirrored cells share their belief.
#include jardri.stan
data {
#include people_data.stan
  // For each entry: its belief, its signed evidence and how many sources it stands for.
  array[S] int entry_belief;
  vector[S] entry_log_odds, entry_times;
  int N;
  array[N] int person, row_belief, red, trials;
  vector[N] side;
}
transformed data {
  array[S] int entry_weight = term_weight[sum_columns];
  array[S] int entries = linspaced_int_array(S, 1, S);
}
#include people_parameters.stan
model {
#include people_prior.stan
  vector[P] shift = link[:, 5] / 2;
  vector[3 * P] trust = inv_logit(append_row(link[:, 1], append_row(link[:, 2] - shift, link[:, 2] + shift)));
  vector[T] term = jardri(alpha[term_alpha] .* term_size, trust[term_weight]);
  vector[B] interference = csr_matrix_times_vector(B, T, sum_values, sum_columns, sum_starts, term);
  vector[S] heard = jardri(entry_log_odds + interference[entry_belief], trust[entry_weight]);
  vector[B] belief = csr_matrix_times_vector(B, S, entry_times, entries, sum_starts, heard);
  red ~ binomial_logit(trials, side .* belief[row_belief] + link[person, 6]);
}
