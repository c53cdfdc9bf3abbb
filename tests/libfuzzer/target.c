// A libFuzzer harness: any text is refused with a reason, or has a canonical name that means the
// same.
#include "ir/target/target.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena arena = {0};
  Target target, again;
  const char *problem =
      target_parse(&arena, arena_string(&arena, (const char *)data, size), &target);
  if (problem ? !*problem
              : target_parse(&arena, target.name, &again) || strcmp(target.name, again.name) ||
                    target.features != again.features ||
                    target.cuda_capability != again.cuda_capability ||
                    target_lanes(&target, TYPE_F64) < 2)
    abort();
  arena_release(&arena);
  return 0;
}
