// Hierarchical ci_loops with a choice and a confidence. The parameters after the fourth are the thresholds' gaps.
// Equal responses to one belief are counted.
#include jardri.stan
data {
#include people_data.stan
  // The M rows below the highest confidence come first. threshold indexes a matrix of people by levels.
  int N, M;
  array[N] int threshold, row_belief;
  vector[N] side, count;
  vector[P * (K - 4)] gap_count;
}
transformed data {
  matrix[K - 4, K - 3] running_sum = rep_matrix(0, K - 4, K - 3);
  for (gap in 1:(K - 4)) running_sum[gap, (gap + 1):] = ones_row_vector(K - 3 - gap);
  array[M] int next_threshold;
  for (i in 1:M) next_threshold[i] = threshold[i] + P;
}
#include people_parameters.stan
model {
#include people_prior.stan
#include loops_belief.stan
  matrix[P, K - 4] gaps = exp(link[:, 5:K]);
  vector[P * (K - 3)] thresholds = to_vector(gaps * running_sum);
  vector[N] x = side .* belief[row_belief];
  target += dot_product(gap_count, log1m_exp(-to_vector(gaps)))
            - dot_product(count, log1p_exp(thresholds[threshold] - x))
            - dot_product(head(count, M), log1p_exp(head(x, M) - thresholds[next_threshold]));
}
