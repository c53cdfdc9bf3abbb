// The global symbols of an object file, which comes from LLVM and so is trusted.
#ifndef WEFT_BACKENDS_OBJECT_SYMBOLS_H
#define WEFT_BACKENDS_OBJECT_SYMBOLS_H

#include "backends/object/bytes.h"
#include "ir/core/context.h"
#include "ir/target/platform.h"

typedef struct ObjectSymbol {
  const char *name; // As the linker sees it: in Mach-O, with an underscore before a C name.
  bool defined;
} ObjectSymbol;

typedef Vec(ObjectSymbol) ObjectSymbolList;

ObjectSymbolList object_symbols(Ir *ir, ObjectFormat format, Bytes object);

#endif
