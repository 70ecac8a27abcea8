  // P people in G groups, each with K parameters. Of these w_self, w_social, alpha_self and alpha_social come first.
  int P, G, K;
  array[P] int group;
  row_vector[K] prior_mean, prior_sd;
  real alpha_floor;
  // The first D parameters of `order`, which each person's data pin down, are centred, and the rest are not.
  int D;
  array[K] int order;
  // Each source is transformed once for each person and size of evidence: T terms.
  int T;
  vector[T] term_size;
  array[T] int term_weight, term_alpha;
  // A sparse matrix sums the terms, with their signs, into B distinct beliefs.
  int B, S;
  vector[S] sum_values;
  array[S] int sum_columns;
  array[B + 1] int sum_starts;
