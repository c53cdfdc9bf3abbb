// The symbol table of a COFF object, which comes from LLVM and so is trusted.
#ifndef WEFT_BACKENDS_OBJECT_COFF_H
#define WEFT_BACKENDS_OBJECT_COFF_H

#include "backends/object/symbols.h"

ObjectSymbolList coff_symbols(Ir *ir, Bytes object);

// An object with floats mentions `_fltused`, which no code uses, and which Microsoft's C library
// defines but MinGW's does not. This gives a copy that asks for no such symbol.
Bytes coff_without_fltused(Ir *ir, Bytes object);

#endif
