  vector[2 * P] trust = inv_logit(to_vector(link[:, 1:2]));
  vector[T] term = jardri(alpha[term_alpha] .* term_size, trust[term_weight]);
  vector[B] belief = csr_matrix_times_vector(B, T, sum_values, sum_columns, sum_starts, term);
