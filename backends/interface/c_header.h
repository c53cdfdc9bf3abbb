// The source files that tell a C or C++ program about a compiled pipeline.
#ifndef WEFT_BACKENDS_INTERFACE_C_HEADER_H
#define WEFT_BACKENDS_INTERFACE_C_HEADER_H

#include "backends/interface/signature.h"
#include "backends/object/bytes.h"

// With `several_targets`, it also declares NAME_target.
Bytes c_header(Ir *ir, const Signature *signature, bool several_targets);
// C++ that passes the pipeline to the program's halide_register_argv_and_metadata at start-up.
Bytes c_registration(Ir *ir, const Signature *signature);

#endif
