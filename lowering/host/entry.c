// The `entry` pass: adds what the C function does before it computes anything.
//
//   body
//
// becomes
//
//   weft_check_arguments;  weft_check_values, for scalars' ranges and buffers' alignments
//   read the buffers' shapes;  check the assertions
//   work out the regions;  check that they fit 32 bits and the schedule
//   weft_fit_bounds and weft_fit_stride, for each dimension of a constrained buffer
//   weft_check_buffers, which compares buffers with regions, or answers a bounds query
//   body
#include "lowering/host/entry.h"
#include "lowering/bounds/exact.h"
#include "lowering/host/shapes.h"
#include "runtime/include/weft_abi.h"
#include "runtime/include/weft_runtime.h"

static Expr bits_of(Ir *ir, Expr scalar) {
  Type type = scalar->type;
  if (type.code == CODE_HANDLE) return scalar;
  if (!type_is_bool(type))
    scalar = make_convert(ir, OP_REINTERPRET, TYPE(CODE_UINT, type.bits), scalar);
  return make_cast(ir, TYPE_U64, scalar);
}

static Expr uses_table(const Entry *entry) {
  uint8_t *uses = ir_array(entry->ir, uint8_t, entry->parameters.count);
  for (int i = 0; i < entry->parameters.count; i++) {
    const Parameter *p = &entry->parameters.items[i];
    if (parameter_is_used(p))
      uses[i] = p->uses | WEFT_ARGUMENT_USED | (p->element ? WEFT_ARGUMENT_TWIN : 0);
  }
  return expr_var(entry->ir,
                  symbol_data(entry->ir, "uses", TYPE_U8, uses, (size_t)entry->parameters.count));
}

static Stmt *check_unless(const Entry *entry, Expr is_exempt, Check check) {
  Ir *ir = entry->ir;
  return stmt_if_rarely(ir, make1(ir, OP_NOT, make2(ir, OP_OR, is_exempt, check.condition)),
                        fail_with(entry, check.code, check.message));
}

// Makes the call, and returns its code if that is an error.
static Expr call_runtime(Ir *ir, Stmt *block, const char *name, const Expr *args, int count) {
  Stmt *call = stmt_call(ir, error_code(ir), name, args, count);
  Expr code = expr_var(ir, call->symbol);
  stmt_append(ir, block, call);
  stmt_append(ir, block, stmt_if_rarely(ir, make_by(ir, OP_LT, code, 0), stmt_return(ir, code)));
  return make_by(ir, OP_EQ, code, WEFT_BOUNDS_QUERY);
}

// Once they are checked, scalars have their ranges.
static void check_values(const Entry *entry, Stmt *block, const Expr *args) {
  Ir *ir = entry->ir;
  bool is_needed = false;
  vec_each (p, entry->parameters)
    is_needed |= p->argument && (p->argument->least || p->argument->most || p->argument->alignment);
  if (is_needed) append_checked_call(ir, block, "weft_check_values", args, CHECK_ARGUMENTS - 1);
  vec_each (p, entry->parameters)
    if (p->argument && !p->unit && p->symbol != p->argument->scalar)
      stmt_append(ir, block, stmt_let(ir, p->argument->scalar, expr_var(ir, p->symbol)));
}

// A bit for each of the first 64 arguments that `e` depends on. `known` caches the answers, and
// starts with those for the regions' lets.
static uint64_t arguments_in(Program *program, Expr e, Map *known) {
  if (!e->symbols) return 0;
  const uint64_t *found = map_get(known, e);
  if (found) return *found;
  uint64_t bits = 0;
  for (int i = 0; e->op == OP_VAR && i < program->pipeline->arguments.count && i < 64; i++) {
    const Argument *a = &program->pipeline->arguments.items[i];
    if (a->buffer ? e->symbol->func == a->buffer && e->symbol->role != ROLE_VALUE
                  : e->symbol == a->scalar)
      bits |= (uint64_t)1 << i;
  }
  for (int i = 0; i < e->count; i++) bits |= arguments_in(program, e->args[i], known);
  ir_put(program->ir, known, e, arena_copy(&program->ir->arena, &bits, sizeof bits));
  return bits;
}

// Adds to each overflow message the arguments that its check depends on, as the caller knows
// arguments and not stages.
static void name_arguments(Program *program) {
  Ir *ir = program->ir;
  Map known = {0};
  vec_each (let, program->region_lets->children) {
    if ((*let)->kind != STMT_LET) continue;
    uint64_t bits = arguments_in(program, stmt_expr(*let, 0), &known);
    ir_put(ir, &known, expr_var(ir, (*let)->symbol), arena_copy(&ir->arena, &bits, sizeof bits));
  }
  vec_each (check, program->checks) {
    uint64_t bits = check->code == halide_error_code_buffer_extents_too_large
                        ? arguments_in(program, check->condition, &known)
                        : 0;
    for (const char *joint = ", given"; bits;
         bits &= bits - 1, joint = bits & (bits - 1) ? "," : " and") {
      const Argument *a = &program->pipeline->arguments.items[__builtin_ctzll(bits)];
      check->message = ir_format(ir, "%s%s the %s of %s", check->message, joint,
                                 a->buffer ? "bounds" : "value", a->name);
    }
  }
}

Stmt *add_entry_checks(Entry *entry, Program *program, Stmt *body) {
  Ir *ir = program->ir;
  bool checks = !target_has(program->target, FEATURE_NO_ASSERTS);
  Vec(Check) assertions = {0};
  vec_each (a, program->pipeline->assertions)
    ir_push(ir, &assertions,
            (Check){exact_value(program, a->condition), halide_error_code_requirement_failed,
                    a->message});

  Stmt *block = stmt_new(ir, STMT_BLOCK);
  Symbol *values = symbol_buffer(ir, "arguments", TYPE_U64, MEMORY_STACK);
  Symbol *needs = symbol_buffer(ir, "needs", TYPE_I64, MEMORY_STACK);
  int position = 0;
  vec_each (p, entry->parameters)
    store_next(ir, block, values, &position, bits_of(ir, expr_var(ir, p->symbol)));
  Expr args[CHECK_ARGUMENTS] = {entry->user_context,
                                entry->metadata,
                                expr_var(ir, values),
                                uses_table(entry),
                                expr_int(ir, TYPE_I32, target_runtime_flags(program->target)),
                                expr_var(ir, needs)};
  Expr is_query = call_runtime(ir, block, "weft_check_arguments", args, COUNT_OF(args) - 1);
  stmt_append(ir, block, stmt_let(ir, program->is_query->symbol, is_query));
  check_values(entry, block, args);
  vec_each (p, entry->parameters)
    if (parameter_is_used(p)) read_shape(program, block, p);
  vec_each (check, assertions)
    if (checks) stmt_append(ir, block, check_unless(entry, is_query, *check));
  vec_each (let, program->region_lets->children) stmt_append(ir, block, *let);
  name_arguments(program);
  // A query's answer must not have wrapped either.
  vec_each (check, program->checks) {
    Expr is_exempt =
        check->code == halide_error_code_buffer_extents_too_large ? expr_bool(ir, false) : is_query;
    if (checks) stmt_append(ir, block, check_unless(entry, is_exempt, *check));
  }
  int need_count = store_needs(entry, program, block, needs);
  fit_buffers(entry, program, block, args);
  is_query = call_runtime(ir, block, "weft_check_buffers", args, COUNT_OF(args));
  Expr is_done = make2(ir, OP_OR, is_query, make1(ir, OP_NOT, program->active));
  stmt_append(ir, block, stmt_if_rarely(ir, is_done, stmt_return(ir, expr_int(ir, TYPE_I32, 0))));
  stmt_append(ir, block, body);
  vec_each (table, program->region_tables)
    block = stmt_allocate(ir, (*table)->symbol, stmt_expr(*table, 0), block);
  return stmt_allocate(ir, values, make_index(ir, position),
                       stmt_allocate(ir, needs, make_index(ir, need_count + 1), block));
}
