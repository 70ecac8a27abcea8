functions {
  // trust is 2w - 1.
  vector jardri(vector log_odds, vector trust) {
    return 2 * atanh(trust .* tanh(log_odds / 2));
  }
}
