// Proves the integer rules of the simplifier and of the analyses with Z3, and reports in TAP.
// Usage: proofs rules|intervals [COUNT], for that many random expressions of indices.
#include "tests/proofs/terms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  int count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 150;
  bool is_good = true;
  if (argc > 1 && !strcmp(argv[1], "rules")) {
    puts("1..5");
    is_good &= prove_folding();
    is_good &= prove_ranges();
    is_good &= prove_rules();
    is_good &= prove_index_rules(4 * count);
  } else if (argc > 1 && !strcmp(argv[1], "intervals")) {
    puts("1..3");
    is_good &= prove_intervals();
    is_good &= prove_index_bounds(count);
  } else {
    fputs("usage: proofs rules|intervals [COUNT]\n", stderr);
    return 2;
  }
  return !is_good;
}
