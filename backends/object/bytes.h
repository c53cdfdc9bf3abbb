// A run of bytes that someone else owns.
#ifndef WEFT_BACKENDS_OBJECT_BYTES_H
#define WEFT_BACKENDS_OBJECT_BYTES_H

#include "ir/support/text.h"

typedef struct Bytes {
  const void *data;
  size_t length;
} Bytes;

typedef Vec(Bytes) BytesList;

static inline Bytes bytes_of_text(const Text *text) {
  return (Bytes){text_string(text), text->length};
}

#endif
