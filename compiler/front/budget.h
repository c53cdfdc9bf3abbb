// How much the front end takes before it refuses. docs/reference/limits.md states the same figures.
#ifndef WEFT_COMPILER_FRONT_BUDGET_H
#define WEFT_COMPILER_FRONT_BUDGET_H

enum {
  MAX_SOURCE_BYTES = 16 << 20, // In all files together, as are tokens.
  MAX_TOKENS = 1000000,
  MAX_NAME_BYTES = 200,
  MAX_FILES = 1000,
  MAX_IMPORT_DEPTH = 64,
  MAX_NESTING = 4000,      // Of brackets, blocks and unary operators.
  MAX_DEPTH = 20000,       // Of an expression, with all that it names expanded.
  MAX_EXPANSIONS = 200,    // Templates and `fn`s inside one another.
  MAX_ITERATIONS = 200000, // Of all compile-time loops together.
  MAX_STEPS = 4000000,     // Pieces of syntax evaluated.
  MAX_FRONT_BYTES = 400 << 20,
  MAX_STAGES = 10000,
  MAX_DIRECTIVES = 100000,
  MAX_ARGUMENTS = 1000,
  MAX_BUFFER_DIMENSIONS = 8,
  MAX_OVER = 16,
  MAX_ERRORS = 20,
};

#endif
