// Statements, and the module that lowering hands to a back end.
//
// Every statement has the same two lists, of expressions and of children, so that a pass handles
// the kinds it cares about and maps over the rest. Statements are not changed once shared.
#ifndef WEFT_IR_CORE_STMT_H
#define WEFT_IR_CORE_STMT_H

#include "ir/core/pipeline.h"
#include "ir/target/target.h"

typedef enum StmtKind {
  STMT_BLOCK, // Children in order.
  // `symbol` = [value], to the end of the enclosing block. A symbol may be bound again elsewhere,
  // but never inside its own scope.
  STMT_LET,
  STMT_FOR, // `symbol` from [begin] up to [end], around {body}. Back ends see serial ones alone.
  STMT_IF,  // [condition] {then, else}. `cold` says that {then} is an error path.
  // [index, value, predicate] to the buffer `symbol`; see OP_LOAD. Lanes are stored in order.
  STMT_STORE,
  // The same, but combines a scalar value with what is there, by `op`: add, mul, min, max, and, or,
  // xor, saturating_add or, on Vulkan, add_to_pair. With `uniform`, all active threads of a warp
  // have the same index.
  STMT_ATOMIC,
  // Binds the buffer `symbol` to [count] elements around {body}, aligned to 64 bytes on the host
  // and 16 in a kernel. Back ends see a constant count, in stack, register or shared memory; shared
  // memory is placed `offset` bytes into the block's.
  STMT_ALLOCATE,
  STMT_PRODUCE, // Marks {body} as computing `func`. To a back end, just the body.
  // Calls the C function `name` on [arguments]. If `symbol` is set, binds the result like a let.
  // It may write any buffer whose address it gets.
  STMT_CALL,
  // The next three run `function` on [arguments], and bind `symbol` to the i32 error code.
  STMT_INVOKE,
  // [begin, end, user context, arguments], by halide_do_par_for. The first parameter is the index.
  STMT_PARALLEL,
  // [weft_gpu_call, blocks x, y and z as i64, arguments], by weft_gpu_launch.
  STMT_LAUNCH,
  STMT_RETURN,  // Leaves a host function with the i32 [code]. Its end returns 0.
  STMT_FINALLY, // {body, cleanup}: the cleanup also runs on a return, and may itself return.
  // A `require` failed, with the message `name`. Back ends see it in kernels alone, where it stores
  // `offset` + 1 in the status word and carries on.
  STMT_FAIL,
  // Among a block's threads, for shared and global memory. On the host, it waits for the thread's
  // streaming stores.
  STMT_BARRIER,
  STMT_PREFETCH, // [index] of the buffer `symbol`, which may be out of bounds.
  // CUDA alone. Stores with `async`, whose value is a load of 4, 8 or 16 aligned bytes from global
  // to shared memory, may land late. A commit closes a group of them, and a wait lets at most
  // `offset` groups stay in flight.
  STMT_ASYNC_COMMIT,
  STMT_ASYNC_WAIT,
} StmtKind;

// Positions in `exprs`.
enum { FOR_BEGIN, FOR_END };
enum { STORE_INDEX, STORE_VALUE, STORE_PREDICATE };
enum { PARALLEL_CONTEXT = 2, PARALLEL_ARGUMENTS };
enum { LAUNCH_CALL, LAUNCH_BLOCKS, LAUNCH_ARGUMENTS = 4 };

typedef struct Stmt Stmt;
typedef Vec(Stmt *) StmtList;
typedef struct Function Function;

struct Stmt {
  StmtKind kind;
  ExprList exprs;
  StmtList children;
  Symbol *symbol;
  const Func *func;
  const Stage *stage; // What it came from, or null.
  Pos pos;            // Of a loop's directive, if it has one.
  const char *name;
  Function *function;
  LoopKind loop;
  Op op;
  int axis;      // Of a GPU loop.
  int alignment; // Of a store; see OP_LOAD.
  int offset;
  int mark;  // If not 0, a number by which a report follows it and its copies to machine code.
  bool cold; // On a block or a loop: runs rarely, so small code matters more than fast code.
  bool uniform, async;
  bool streams; // On an aligned store: it goes past the caches.
  // For lowering alone:
  bool exclusive; // On an atomic: lanes may collide, but threads do not. On a loop: no turns do.
  bool on_device; // On an allocation: in global memory. In a kernel, unless it fits elsewhere.
  bool anchor;    // On a loop or a `produce`: where a stage's fast and general bodies part.
};

typedef enum FunctionKind { FUNCTION_ENTRY, FUNCTION_HOST, FUNCTION_KERNEL } FunctionKind;

// Host functions return an i32. The entry's parameters are the C function's. A kernel's are scalars
// (bool too) and global buffers, and take the slots from WEFT_SLOT_FIRST on. In a kernel, only
// loads, stored values, their ramps and the shuffles around them have lanes: at most 16 bytes,
// dense, and aligned to their whole size.
struct Function {
  const char *name; // A C identifier, unique in the module.
  FunctionKind kind;
  SymbolList parameters;
  uint8_t *access; // For each parameter: WEFT_SLOT_READS and WEFT_SLOT_WRITES, or 0.
  Stmt *body;
  const Stage *stage; // What it computes, or null.
  // Kernels:
  int index; // Among the module's kernels.
  int threads[3];
  int shared_bytes;
  int min_blocks; // How many should fit a multiprocessor at once, or 0.
  int capability; // CUDA: if not 0, devices below it are given another kernel.
};

typedef Vec(Function *) FunctionList;

typedef struct Module {
  const Pipeline *pipeline;
  Target target;
  Function *entry;
  FunctionList host; // The entry's helpers.
  FunctionList kernels;
  Vec(const char *) messages; // Of STMT_FAIL, by its offset.
} Module;

Stmt *stmt_new(Ir *ir, StmtKind kind);
// A copy with lists of its own.
Stmt *stmt_copy(Ir *ir, const Stmt *s);
// Appends to a block that is still being built. A block that binds nothing is spliced in.
void stmt_append(Ir *ir, Stmt *block, Stmt *s);
Stmt *stmt_pair(Ir *ir, Stmt *first, Stmt *second);
Stmt *stmt_let(Ir *ir, Symbol *symbol, Expr value);
Stmt *stmt_for(Ir *ir, Symbol *var, Expr begin, Expr end, LoopKind kind, Stmt *body);
// `otherwise` may be null. A constant condition gives just its branch.
Stmt *stmt_if(Ir *ir, Expr condition, Stmt *then, Stmt *otherwise);
Stmt *stmt_store(Ir *ir, Symbol *buffer, Expr index, Expr value);
Stmt *stmt_allocate(Ir *ir, Symbol *buffer, Expr count, Stmt *body);
Stmt *stmt_call(Ir *ir, Symbol *result, const char *name, const Expr *args, int count);
Stmt *stmt_return(Ir *ir, Expr code);
Stmt *stmt_finally(Ir *ir, Stmt *body, Stmt *cleanup);

static inline Stmt *stmt_body(const Stmt *s) { return s->children.items[0]; }
static inline Expr stmt_expr(const Stmt *s, int position) { return s->exprs.items[position]; }
static inline bool stmt_is_empty(const Stmt *s) {
  return s->kind == STMT_BLOCK && !s->children.count;
}
// Whether it binds `symbol` for the statements that follow it.
bool stmt_binds(const Stmt *s);

typedef Stmt *StmtRewriter(void *data, Stmt *s);
typedef Expr ExprRewriter(void *data, Expr e);
// `s` with each child rewritten, or with each of its own expressions; itself if none changes.
Stmt *stmt_map_children(Ir *ir, Stmt *s, StmtRewriter *rewrite, void *data);
Stmt *stmt_map_exprs(Ir *ir, Stmt *s, ExprRewriter *rewrite, void *data);
// Rewrites the expressions of `s` and of everything in it.
Stmt *stmt_map_all_exprs(Ir *ir, Stmt *s, ExprRewriter *rewrite, void *data);
// Appends `s` and everything in it, parents first.
void stmt_collect(Ir *ir, Stmt *s, StmtList *all);
// The distinct nodes in and under `s`, operands first; `has` is as for expr_collect.
ExprList stmt_nodes(Ir *ir, Stmt *s, unsigned has);

#endif
