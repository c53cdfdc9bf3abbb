// Static libraries.
#ifndef WEFT_BACKENDS_OBJECT_ARCHIVE_H
#define WEFT_BACKENDS_OBJECT_ARCHIVE_H

#include "backends/object/bytes.h"
#include "ir/core/context.h"

typedef struct Member {
  const char *name;
  Bytes bytes; // An ELF object.
} Member;

typedef Vec(Member) MemberList;

Bytes archive_write(Ir *ir, MemberList members);

#endif
