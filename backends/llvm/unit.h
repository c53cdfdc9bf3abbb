// One LLVM module with a context of its own, so that one thread can build and compile it alone.
#ifndef WEFT_BACKENDS_LLVM_UNIT_H
#define WEFT_BACKENDS_LLVM_UNIT_H

#include "backends/llvm/codegen.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Config/llvm-config.h>

typedef LLVMValueRef Value;
typedef LLVMBasicBlockRef Block;

typedef struct Unit {
  Ir *ir; // The unit's own arena and errors. Expressions belong to the compilation's Ir.
  const Codegen *codegen;
  const Variant *variant; // Null for the interface.
  Target target;
  bool on_device;
  bool unoptimized; // Like -O0, which compiles several times faster.
  int number;       // Among the compilation's units.
  const struct Machine *machine;
  const Device *device;
  const char *triple;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMTargetMachineRef target_machine;
  LLVMBuilderRef builder, alloca_builder;
  LLVMDIBuilderRef lines; // For lines.c. Null unless the Codegen `wants_lines`.
  LLVMTypeRef void_type, i1, i8, i16, i32, i64, f32, ptr;
  Map constants;       // The global for each constant buffer.
  const char *problem; // The first error that LLVM reported.
} Unit;

// The caller sets the fields from `ir` to `number`, and this sets the rest.
void unit_open(Unit *unit);
void unit_close(Unit *unit);
// Checks the module, and runs a list of passes as `opt -passes` takes it.
void unit_optimize(Unit *unit, const char *passes);
// The bytes of these three are in the unit's arena, with a zero after them.
Bytes unit_emit(Unit *unit, LLVMCodeGenFileType kind);
Bytes unit_bitcode(Unit *unit);
Bytes unit_text(Unit *unit);

// The linker symbol for `name` in one variant. It holds a dot, so it cannot clash with a C name.
const char *unit_private_name(const Unit *unit, const Variant *variant, const char *name);

// ---- Small conveniences over LLVM's builder, in build.c

// Bool is i1, and f16 and bf16 are their bits.
LLVMTypeRef llvm_type(const Unit *u, Type type);
// The same, but bool is a byte.
LLVMTypeRef llvm_stored_type(const Unit *u, Type type);
int llvm_lanes(Value value);
// `element` with as many lanes as `like`.
LLVMTypeRef llvm_shaped_like(LLVMTypeRef element, Value like);
Value llvm_i32(const Unit *u, int64_t value);
Value llvm_i64(const Unit *u, int64_t value);
// With the same value in each lane.
Value llvm_int(const Unit *u, LLVMTypeRef type, int64_t value);
Value llvm_real(const Unit *u, LLVMTypeRef type, double value);
Value llvm_splat(const Unit *u, Value scalar, int lanes);
// A pick of -1 leaves its lane undefined. `b` may be null.
Value llvm_shuffle(const Unit *u, Value a, Value b, const int *picks, int lanes);
Value llvm_slice(const Unit *u, Value vector, int first, int lanes);
Value llvm_lane(const Unit *u, Value value, int lane);
// Like llvm_lane, but faster where every lane of the vector will be extracted.
Value llvm_index_lane(const Unit *u, Value value, int lane);
Value llvm_element_address(const Unit *u, LLVMTypeRef element, Value base, Value index);
Value llvm_load(const Unit *u, LLVMTypeRef type, Value address, int alignment);
Value llvm_store(const Unit *u, Value value, Value address, int alignment);
// The bits of a scalar as an i64, zero-extended.
Value llvm_bits(const Unit *u, Value value);

Block llvm_block(const Unit *u);
// In the entry block of the function that is being built.
Value llvm_alloca(const Unit *u, LLVMTypeRef type, int alignment);
Value llvm_phi(const Unit *u, Value a, Block from_a, Value b, Block from_b);
void llvm_weigh_branch(const Unit *u, Value branch, bool usually_taken);

// `if (condition) { ... }`: what is built between the two calls is the body. If `value` is not
// null, the second gives it where the body ran, and zero where it did not.
typedef struct Guard {
  Block before, after;
} Guard;
Guard llvm_guard(const Unit *u, Value condition);
Value llvm_end_guard(const Unit *u, Guard guard, Value value);

// Declares the function if the module lacks it.
Value llvm_function(const Unit *u, const char *name, LLVMTypeRef type);
// Gives a function its target's attributes and an entry block, and moves the builder there.
void llvm_begin_function(const Unit *u, Value function);
Value llvm_call(const Unit *u, const char *name, LLVMTypeRef result, Value *args, int count);
Value llvm_call_function(const Unit *u, Value function, Value *args, int count);
typedef enum Effect { PURE, HAS_EFFECT } Effect;
Value llvm_assembly(const Unit *u, Effect effect, LLVMTypeRef result, const char *text,
                    const char *constraints, Value *args, int count);
// An overloaded intrinsic, with the types that its name is made of.
Value llvm_intrinsic(const Unit *u, const char *name, LLVMTypeRef *types, int type_count,
                     Value *args, int count);
// One that is overloaded on its first operand's type alone.
Value llvm_simple_intrinsic(const Unit *u, const char *name, Value *args, int count);
LLVMAttributeRef llvm_attribute(const Unit *u, const char *name, uint64_t value);
void llvm_add_text_attribute(const Unit *u, Value function, const char *name, const char *value);
void llvm_set_metadata(const Unit *u, Value instruction, const char *kind, Value *items, int count);

Value llvm_private_constant(const Unit *u, Value contents, int alignment);
Value llvm_bytes(const Unit *u, Bytes bytes, int alignment);
Value llvm_string(const Unit *u, const char *text);

// A list and its length, for the calls above.
#define VALUES(...) (Value[]){__VA_ARGS__}, (int)(sizeof((Value[]){__VA_ARGS__}) / sizeof(Value))
#define TYPES(...)                                                                                 \
  (LLVMTypeRef[]){__VA_ARGS__}, (int)(sizeof((LLVMTypeRef[]){__VA_ARGS__}) / sizeof(LLVMTypeRef))

#endif
