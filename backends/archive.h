// Static libraries.
#ifndef WEFT_BACKENDS_ARCHIVE_H
#define WEFT_BACKENDS_ARCHIVE_H

#include "backends/bytes.h"
#include "ir/context.h"

typedef struct Member {
  const char *name;
  Bytes bytes; // An ELF object.
} Member;

typedef Vec(Member) MemberList;

Bytes archive_write(Ir *ir, MemberList members);

#endif
