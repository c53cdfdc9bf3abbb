// Writes a pipeline's algorithm as `.weft` text, which the front end can read back.
//
// It follows the calls from the outputs, and needs only the arguments, the assertions and the
// functions' stages. So a transform may leave names that clash, variables that functions share and
// functions that nothing reads, and need not keep `funcs`, `uses` or `written_in`.
#ifndef WEFT_COMPILER_TRANSFORM_SOURCE_H
#define WEFT_COMPILER_TRANSFORM_SOURCE_H

#include "ir/core/pipeline.h"

typedef struct SourceStyle {
  bool is_quiet;   // Leaves out `print`.
  bool is_widened; // Every float is an f64, and every fast approximation the function itself.
  Map hints;       // From a uniform expression to a name for it, should it need one.
  // From a function to an output that copies it, and whose shape holds all that is read of it. The
  // two are written as one.
  Map stored_in;
} SourceStyle;

// Start one as `{ir}`.
typedef struct SourceFile {
  Ir *ir;
  Vec(const char *) externs, pipelines; // The text of each.
  Map declared;                         // The externs, by the text_key of their names.
} SourceFile;

// It has no `inout` buffer.
void source_add(SourceFile *file, const Pipeline *pipeline, const SourceStyle *style);
const char *source_text(const SourceFile *file);

#endif
