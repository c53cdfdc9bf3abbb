// The one table of statement kinds. The enum, the validator's rules and the analyses come from it.
#ifndef WEFT_IR_CORE_STMT_KINDS_H
#define WEFT_IR_CORE_STMT_KINDS_H

#include "ir/core/form.h"
#include "ir/core/ops.h"

// What a pass may want to know of a kind without naming it.
typedef enum StmtTrait {
  HOST_SIDE = 1 << 0, // Where it may appear.
  GPU_SIDE = 1 << 1,
  ANY_SIDE = HOST_SIDE | GPU_SIDE,
  // A symbol may be bound in several places, but never inside its own scope.
  BINDS_AFTER = 1 << 2,  // `symbol`, if set, lasts to the end of the enclosing block.
  BINDS_INSIDE = 1 << 3, // `symbol` lasts for the children.
  READS_BUFFER = 1 << 4, // `buffer`, at the index that is its first expression.
  WRITES_BUFFER = 1 << 5,
  UPDATES_BUFFER = READS_BUFFER | WRITES_BUFFER,
  BRANCHES = 1 << 6,   // It runs its first child if its expression holds, and else its second.
  COLLECTIVE = 1 << 7, // All of a block's threads must reach it together.
  IS_CALL = 1 << 8,    // It may write any buffer whose address it is given.
} StmtTrait;

// X(name, keyword in dumps, number of expressions, number of children, traits, the Construct that
// a form must allow). Comments write expressions in [brackets] and children in {braces}.
// clang-format off
#define WEFT_STMTS(X)                                                                              \
  /* Children in order. */                                                                         \
  X(BLOCK, "block", 0, ANY_COUNT, ANY_SIDE, NONE)                                                  \
  /* `symbol` = [value]. */                                                                        \
  X(LET, "let", 1, 0, ANY_SIDE | BINDS_AFTER, NONE)                                                \
  /* `symbol` from [begin] up to [end], around {body}. It may end early once a [condition] */      \
  /* is false, if it has one: the body then does nothing. Payload: `loop`. */                      \
  X(FOR, "for", ANY_COUNT, 1, ANY_SIDE | BINDS_INSIDE, NONE)                                       \
  /* {body} for as long as [condition] holds, which is tested first. */                            \
  X(WHILE, "while", 1, 1, ANY_SIDE, NONE)                                                          \
  X(IF, "if", 1, 2, ANY_SIDE | BRANCHES, NONE)                                                     \
  /* An `if` whose {fast, general} children compute the same points, the first only where */       \
  /* [condition] holds. So a pass may strengthen the condition, or keep the second alone. */       \
  X(VERSIONS, "versions", 1, 2, GPU_SIDE | BRANCHES, VERSIONS)                                     \
  /* {with, without}, by whether the device that runs it has `feature`. */                         \
  X(IF_FEATURE, "if_feature", 0, 2, GPU_SIDE, NONE)                                                \
  /* {body} runs rarely, so small code matters more than fast code. */                             \
  X(COLD, "cold", 0, 1, ANY_SIDE, NONE)                                                            \
  /* {body} computes a stage. To a back end, just the body. Payload: `produce`. */                 \
  X(PRODUCE, "produce", 0, 1, ANY_SIDE, NONE)                                                      \
  /* A barrier-free region: within {body}, no thread needs to see what another writes. */          \
  X(REGION, "region", 0, 1, GPU_SIDE, REGIONS)                                                     \
  /* Binds the buffer `symbol` to [extents...] elements around {body}, aligned to 64 bytes on */   \
  /* the host and 16 in a kernel. Back ends see one constant extent. Payload: `allocate`. */       \
  X(ALLOCATE, "allocate", ANY_COUNT, 1, ANY_SIDE | BINDS_INSIDE, NONE)                             \
  /* [index, value, predicate], as for OP_LOAD. Lanes are stored in order. Payload: `store`. */    \
  X(STORE, "store", 3, 0, ANY_SIDE | WRITES_BUFFER, NONE)                                          \
  /* [index], which may be out of bounds. */                                                       \
  X(PREFETCH, "prefetch", 1, 0, HOST_SIDE | READS_BUFFER, NONE)                                    \
  /* The next three are relaxed atomics on a scalar, and bind `symbol` to what was there. If */    \
  /* that is wider than the buffer's elements, it is the aligned word around element [index]. If */\
  /* it is narrower, [index] counts values of its own size. */                                     \
  /* [index, value, predicate]: combines the value with what is there. Payload: `atomic`. */       \
  X(ATOMIC, "atomic", 3, 0, ANY_SIDE | BINDS_AFTER | UPDATES_BUFFER, NONE)                         \
  X(ATOMIC_LOAD, "atomic_load", 1, 0, ANY_SIDE | BINDS_AFTER | READS_BUFFER, NONE)                 \
  /* [index, value, expected]: stores the unsigned value if what is there is as expected. */       \
  X(COMPARE_AND_SWAP, "compare_and_swap", 3, 0, ANY_SIDE | BINDS_AFTER | UPDATES_BUFFER, NONE)     \
  /* Binds `symbol` to the result of `subgroup.op`, which may take a [value]. */                   \
  X(SUBGROUP, "subgroup", ANY_COUNT, 0, GPU_SIDE | BINDS_AFTER, NONE)                              \
  /* Among a block's threads, for shared and global memory. */                                     \
  X(BARRIER, "barrier", 0, 0, GPU_SIDE | COLLECTIVE, NONE)                                         \
  /* Closes a group of STORE_ASYNC stores. */                                                      \
  X(ASYNC_COMMIT, "async_commit", 0, 0, GPU_SIDE | COLLECTIVE, NONE)                               \
  /* Waits until at most `groups_in_flight` of those groups have yet to land. */                   \
  X(ASYNC_WAIT, "async_wait", 0, 0, GPU_SIDE | COLLECTIVE, NONE)                                   \
  /* Other threads see this one's stores before it, ahead of those after it. A CPU needs that */   \
  /* only for STORE_NON_TEMPORAL. */                                                               \
  X(FENCE, "fence", 0, 0, ANY_SIDE, NONE)                                                          \
  /* One of instructions.h, on [operands...]. It may bind `symbol`. Payload: `instruction`. */     \
  X(INSTRUCTION, "instruction", ANY_COUNT, 0, ANY_SIDE | BINDS_AFTER | IS_CALL, NONE)              \
  /* Calls the C function `callee` on [arguments...], and binds `symbol`, if set, to its result. */\
  X(CALL, "call", ANY_COUNT, 0, HOST_SIDE | BINDS_AFTER | IS_CALL, NONE)                           \
  /* The next three run `function`, and bind `symbol` to the i32 error code. [arguments...] */     \
  X(INVOKE, "invoke", ANY_COUNT, 0, HOST_SIDE | BINDS_AFTER | IS_CALL, NONE)                       \
  /* [begin, end, user context, arguments...]. The function's first parameter is the index. */     \
  X(PARALLEL, "parallel", ANY_COUNT, 0, HOST_SIDE | BINDS_AFTER | IS_CALL, NONE)                   \
  /* [weft_gpu_call, blocks along x, y and z, arguments...] */                                     \
  X(LAUNCH, "launch", ANY_COUNT, 0, HOST_SIDE | BINDS_AFTER | IS_CALL, NONE)                       \
  /* Leaves a host function with the i32 [code]. Its end returns 0. */                             \
  X(RETURN, "return", 1, 0, HOST_SIDE, NONE)                                                       \
  /* {body, cleanup}: the cleanup also runs on a return, and may itself return. */                 \
  X(FINALLY, "try", 0, 2, HOST_SIDE, NONE)                                                         \
  /* Prints [items...] on one line, with spaces between: numbers, and constant strings. */         \
  X(PRINT, "print", ANY_COUNT, 0, ANY_SIDE, NONE)                                                  \
  /* A check failed. A kernel records that, and carries on. With an i64 [index], that is */        \
  /* reported after the message. Payload: `fail`. */                                               \
  X(FAIL, "fail", ANY_COUNT, 0, ANY_SIDE, NONE)
// clang-format on

typedef enum StmtKind {
#define X(name, keyword, exprs, children, traits, construct) STMT_##name,
  WEFT_STMTS(X)
#undef X
} StmtKind;

typedef struct StmtInfo {
  const char *keyword;
  int exprs, children;
  unsigned traits;
  Construct construct;
} StmtInfo;

const StmtInfo *stmt_info(StmtKind kind);

#endif
