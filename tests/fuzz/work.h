// Estimates a case's work, so that the fuzzer can tell a slow schedule from a hang.
#ifndef WEFT_TESTS_FUZZ_WORK_H
#define WEFT_TESTS_FUZZ_WORK_H

#include "compiler/driver/driver.h"

// About how many points all stages compute in a call of the typical size, or 0 after an error.
double estimate_points(Request request);

#endif
