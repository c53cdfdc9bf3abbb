// Assembles a SPIR-V module around one entry point: numbers its results, keeps its sections in the
// order that the format wants, and declares each type, constant and capability once.
#ifndef WEFT_BACKENDS_SPIRV_BUILDER_H
#define WEFT_BACKENDS_SPIRV_BUILDER_H

#include "ir/core/context.h"
#include "ir/core/type.h"
#include "runtime/include/weft_vulkan_abi.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>

// The number of a result. None has the number 0.
typedef uint32_t Id;
typedef Vec(uint32_t) WordList;

// An instruction's operands.
typedef struct Words {
  const uint32_t *items;
  int count;
} Words;

#define WORDS(...)                                                                                 \
  ((Words){(const uint32_t[]){__VA_ARGS__}, (int)(sizeof((const uint32_t[]){__VA_ARGS__}) / 4)})
#define NO_WORDS ((Words){NULL, 0})

typedef enum Section {
  SECTION_MODES,
  SECTION_FILES,
  SECTION_NAMES,
  SECTION_DECORATIONS,
  SECTION_GLOBALS,
  SECTION_HELPERS, // Whole functions.
  SECTION_LOCALS,
  SECTION_CODE,
  SECTION_COUNT
} Section;

enum { DECLARATION_BUCKETS = 1024 };

typedef struct Builder {
  Ir *ir;
  Id last;
  Id function, glsl;
  Id block;       // The one being filled.
  Id first_block; // Its label is emitted before the local variables.
  int32_t needs;
  bool is_baseline;      // It is for Vulkan 1.1, with no optional feature.
  bool has_memory_model; // Vulkan's, which cooperative matrices need. Otherwise it is GLSL's.
  WordList capabilities, interface;
  WordList sections[SECTION_COUNT];
  struct Declaration *declared[DECLARATION_BUCKETS];
} Builder;

void build_start(Builder *b, Ir *ir, bool is_baseline);
WordList build_finish(Builder *b, const char *name);

static inline Id build_id(Builder *b) { return ++b->last; }
void build_in(Builder *b, Section section, SpvOp op, Words operands);
void build_name(Builder *b, Id id, const char *name);
// Asks the device for a feature, and declares the capabilities that come with it.
void build_need(Builder *b, weft_vk_need need);

// Call this before emitting any access to memory.
void build_prepare_for_matrices(Builder *b);

// A type or, given `type`, a constant. Equal ones have the same id.
Id build_declare(Builder *b, SpvOp op, Id type, Words operands);
// The type of one lane. All integers are declared unsigned, since SPIR-V's operations carry the
// sign. f16 and bf16 are held as their bits.
Id build_type(Builder *b, Type type);
Id build_uint_type(Builder *b, int bytes);
Id build_vector_type(Builder *b, Id lane, int lanes);
Id build_pointer_type(Builder *b, SpvStorageClass where, Id type);
Id build_array_type(Builder *b, Id element, int64_t count);
Id build_uint(Builder *b, int bytes, uint64_t value);
static inline Id build_u32(Builder *b, int64_t value) { return build_uint(b, 4, (uint64_t)value); }
Id build_variable(Builder *b, SpvStorageClass where, Id type);

// Code: an instruction without a result, one with, and one from GLSL.std.450.
void build_do(Builder *b, SpvOp op, Words operands);
Id build_op(Builder *b, SpvOp op, Id type, Words operands);
Id build_glsl(Builder *b, enum GLSLstd450 op, Id type, Words operands);
// Truncates or zero-extends.
Id build_resize(Builder *b, Id value, int from_bytes, int to_bytes);

typedef struct Branch {
  Id before; // The block that decides.
  Id taken;  // After build_end_if without an else, the last block of the code under the condition.
  Id otherwise, after;
} Branch;

Branch build_if(Builder *b, Id condition, bool has_else);
void build_else(Builder *b, Branch *branch);
void build_end_if(Builder *b, Branch *branch);

// A structured loop, with one phi that carries a value from each iteration to the next.
typedef struct LoopBlocks {
  Id value, next;
  Id header, latch, after;
  Id type;
} LoopBlocks;

// Opens the block that starts each iteration. `control` has SpvLoopControl bits.
LoopBlocks build_loop(Builder *b, Id type, Id initial, uint32_t control);
// Leaves the loop unless the condition holds.
void build_while(Builder *b, const LoopBlocks *loop, Id condition);
// Ends the loop with the instruction `op`, whose result is the next iteration's value.
void build_end_loop(Builder *b, const LoopBlocks *loop, SpvOp op, Words operands);

#endif
