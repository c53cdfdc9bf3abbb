// What the parts of the SPIR-V back end share while they translate one kernel.
#ifndef WEFT_BACKENDS_SPIRV_KERNEL_H
#define WEFT_BACKENDS_SPIRV_KERNEL_H

#include "backends/memo.h"
#include "backends/spirv/builder.h"

enum { MOST_LANES = 16, GROUP_BYTES = 16 };

// A run of memory as unsigned integers of `bytes` each, lowest address first.
typedef struct Pieces {
  int count, bytes;
  Id ids[MOST_LANES];
} Pieces;

// Vectors exist only on their way to and from memory, so every lane is a result of its own.
typedef struct Value {
  const Id *lanes;
  const Pieces *loaded; // If it came straight from memory, so that a copy need not repack it.
  bool may_be_negation; // Of an integer of up to 32 bits.
} Value;

// What the kernel does with a buffer.
typedef struct BufferUsage {
  bool written, wide, stores_words;
  bool has_narrow_access; // One of less than a word.
  bool float_atomics;
  int integer_atomic_bytes; // Or 0 if there are none.
  bool coherent;            // Global memory that may be written before a barrier.
} BufferUsage;

// Where a buffer lives. In SPIR-V only global memory has addresses, and not in a baseline form. Any
// other buffer is a range of an array of scalars, called cells, and an access of another width is
// built from whole cells.
typedef struct Storage {
  SpvStorageClass where;
  const BufferUsage *usage;
  Symbol *buffer; // If it is in global memory.
  Id base;        // The u64 address, or the array.
  int cell;       // In bytes.
  int group;      // How many cells make an element of the array, which is then a vector.
  bool floating;  // Cells are f32, for atomic adds, and not unsigned.
  bool is_cold;   // See Symbol.
  int64_t first;  // The buffer's first cell,
  Id start;       // and if not 0, a u32 to add to that.
} Storage;

// A type for pointers to global memory; see emit_block_type.
typedef struct View {
  Id member, pointer;
  bool written, coherent;
} View;

// A function that does one atomic instruction on global memory.
typedef struct Helper {
  SpvOp op;
  Id view, function;
} Helper;

typedef struct Kernel {
  Ir *ir;
  const Device *gpu;
  const Function *function;
  Stmt *body; // The function's, with each STMT_IF_FEATURE decided.
  Builder *b;
  Memo *memo; // Variables are bound to a Value, and buffers to a Storage.
  Map usage;  // By buffer.
  Map placed; // The Storage of each shared allocation.
  Map matrices;
  bool omits_matrices; // Their instructions are left out, for a validator that predates them.
  Id subgroup_index;
  Vec(View) views;
  Vec(Helper) helpers;
  WordList tables;
  Vec(SpvOp) paged_ops; // In a baseline form: the instructions that it uses on buffers,
  int bindings;         // and how many bindings those have.
  Id thread[3], block[3];
  Storage *data;    // The loop check and, in a baseline form, the tables.
  Storage *spilled; // The block's slice, if the function has `spilled_bytes`.
  Id on_lavapipe;   // Whether to check that no loop was cut short.
  int in_cold;      // How many STMT_COLDs are around the statement at hand.
  Id opaque_zero;   // A u32 0, which no driver can tell is one.
  Id hidden_zero;   // A u32 0, which lavapipe cannot tell is one. Other drivers can.
  bool coherent;    // Whether any buffer is.
  int shared_bytes, first_report;
  Id file; // If not 0, each statement's mark is emitted as an OpLine in this file.
} Kernel;

// ---- kernel.c

// Fails only if storage_plan does.
bool kernel_translate(Kernel *k);

// ---- parameters.c

void bind_parameters(Kernel *k);
// A specialisation constant.
Id emit_given_word(Builder *b, int number, const char *name, uint32_t usual);
// An address that the runtime supplies as specialisation constants when it loads the kernel. Call
// this only once for each `number`.
Id emit_given_address(Kernel *k, int number, const char *name);

// ---- expr.c

const Value *emit_value(Kernel *k, Expr e);
static inline Id emit_scalar(Kernel *k, Expr e) { return emit_value(k, e)->lanes[0]; }
Value *value_of(Kernel *k, Id scalar);
// Between a scalar and the unsigned integer that memory holds for it.
Id emit_to_bits(Kernel *k, Type type, Id value);
Id emit_from_bits(Kernel *k, Type type, Id bits);

// ---- operations.c

Id emit_constant(Kernel *k, Expr e);
// One lane of an operation on operands of `type`.
Id emit_operation(Kernel *k, Op op, Type type, bool strict, const Id *args);
Id emit_cast(Kernel *k, Type from, Type to, Id value);

// ---- storage.c

// Lays out the constant tables. A baseline form's are in `data`.
void storage_place_tables(Kernel *k);
// Finds each buffer's usage, and lays out shared memory. False if a shared
// buffer has atomic adds of floats, but its cells must be integers.
bool storage_plan(Kernel *k);
// `buffer` is null for the runtime's own words.
Storage *storage_at_address(Kernel *k, Symbol *buffer, Id address);
// In a baseline form: declares a variable. `start` is 0 or a number of bytes.
Storage *storage_in_binding(Kernel *k, const BufferUsage *usage, int binding, Id start);
BufferUsage *buffer_usage(Kernel *k, const Symbol *buffer);
Storage *storage_of_allocation(Kernel *k, const Stmt *allocate);
const Storage *storage_of(Kernel *k, const Symbol *buffer);

// ---- memory.c

// Loads a u32 that nothing changes, and stores one, `offset` bytes into global memory.
Id emit_load_word(Kernel *k, const Storage *storage, int64_t offset);
void emit_store_word(Kernel *k, const Storage *storage, int64_t offset, Id word);

// A block of one member, which carries the decorations.
Id emit_block_type(Kernel *k, const BufferUsage *usage, Id member);

// Where an atomic operation happens.
typedef struct Word {
  Id pointer;
  Id view; // At an address, the type of `pointer`, which is to a block around the word.
  SpvScope scope;
} Word;

// The location of an atomic on a value of `type`; see STMT_ATOMIC for what `index` counts.
Word emit_word(Kernel *k, const Symbol *buffer, Expr index, Type type);
// To the GROUP_BYTES of a shared buffer that start at an index, in a kernel with matrices.
Id emit_group_pointer(Kernel *k, const Symbol *buffer, Expr index);
// Four bytes as a u32.
Id emit_packed(Kernel *k, Expr bytes);
const Value *emit_load(Kernel *k, Expr e);
void emit_store(Kernel *k, Stmt *s);

// ---- atomic.c

// These give the statement's result.
Id emit_atomic(Kernel *k, const Stmt *s);
Id emit_subgroup(Kernel *k, const Stmt *s);
Id emit_atomic_at(Kernel *k, SpvOp op, const Word *word, Id type, Words values);

// ---- pages.c

void note_paged_op(Kernel *k, SpvOp op);
void emit_pages(Kernel *k);

// ---- matrix.c

// Gives what it binds, if anything.
Id emit_instruction(Kernel *k, const Stmt *s);

#endif
