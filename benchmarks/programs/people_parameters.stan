parameters {
  matrix[G, K] mu;
  vector<lower=0>[K] sigma;
  cholesky_factor_corr[K] C;
  matrix[P, K] z;
}
