// What the target `host` means on the machine that the compiler is running on.
#ifndef WEFT_IR_TARGET_HOST_H
#define WEFT_IR_TARGET_HOST_H

#include "ir/target/target.h"

typedef struct Host {
  Arch arch;
  Os os;
  const char *features[16]; // As a target string spells them.
  int feature_count;
  const char *tune; // Or null.
} Host;

// Lists a feature only if the operating system also saves the registers that it uses.
Host host_detect(void);

#endif
