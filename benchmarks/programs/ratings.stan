// Hierarchical ci_loops with ratings on a scale of steps. The fifth parameter is sigma.
// Equal ratings of one belief are counted, and each is mirrored to lie in the scale's lower half.
#include jardri.stan
data {
#include people_data.stan
  // The N rows at the scale's end come first, and then the M others.
  int N, M;
  array[N + M] int person, row_belief;
  vector[N + M] side, count, upper_edge;
  vector[M] lower_edge;
}
#include people_parameters.stan
model {
#include people_prior.stan
#include loops_belief.stan
  vector[P] precision = exp(-link[:, 5]) / sqrt2();
  vector[N + M] centre = side .* belief[row_belief];
  vector[N + M] scale = precision[person];
  vector[N + M] below = erfc((centre - upper_edge) .* scale);
  target += dot_product(head(count, N), log(head(below, N)));
  target += dot_product(tail(count, M), log(tail(below, M) - erfc((tail(centre, M) - lower_edge) .* tail(scale, M))));
}
