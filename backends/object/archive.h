// Static libraries.
#ifndef WEFT_BACKENDS_OBJECT_ARCHIVE_H
#define WEFT_BACKENDS_OBJECT_ARCHIVE_H

#include "backends/object/bytes.h"
#include "ir/core/context.h"
#include "ir/target/platform.h"

typedef struct Member {
  const char *name; // An object's gets its suffix in the archive.
  Bytes bytes;
} Member;

typedef Vec(Member) MemberList;

// In the form that the linkers of that object format read.
Bytes archive_write(Ir *ir, ObjectFormat format, MemberList members);

#endif
