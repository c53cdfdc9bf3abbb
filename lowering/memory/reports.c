// Part of the `buffers` pass: kernels write their failures and lines to device memory, which the
// host reads when the call ends. See weft_report_abi.h.
//
//   launch k   and   kernel k { fail "message", i }
//
// becomes
//
//   try { weft_gpu_expect_failure; launch k(failure) } finally { weft_gpu_report }
//   kernel k(failure) {
//     message = 0;  if message == 0 { message = its number;  index = i }
//     if message != 0, and this thread swaps it into failure.message { failure.index = index }
//   }
//
// A thread keeps its first failure in registers until its end, so that a check needs no branch.
#include "lowering/memory/reports.h"

#include "ir/analysis/range.h"
#include "lowering/host/printing.h"
#include "lowering/memory/allocations.h"
#include "runtime/include/weft_report_abi.h"
#include "runtime/include/weft_runtime.h"

#include <string.h>

// Positions in a weft_gpu_reports, as u64s, and in a weft_gpu_failure and the lines, as u32s.
enum { REPORTS_FAILURE, REPORTS_LINES, REPORTS_TABLE, REPORTS_BYTES, REPORTS_WORDS, REPORTS_SIZE };
enum { FAILURE_MESSAGE, FAILURE_INDEX = 2 };
enum { LINES_COUNT, LINES_RECORDS = 2 };

// What one kernel has gained. Any may be null.
typedef struct Channels {
  Symbol *failure, *lines; // Parameters.
  Symbol *message, *index; // Registers.
} Channels;

typedef struct Reporter {
  Entry *entry;
  Symbol *reports;
  Text table;
  Vec(size_t) starts; // Of the table's entries.
  int record_words;
  const char *must_wait; // What keeps the pipeline out of a captured stream, or null.
  Map channels;          // By kernel.
  Function *kernel;
  bool keeps_first; // In that kernel, it matters which of a thread's failures is reported.
} Reporter;

// Returns the offset of these bytes in the table.
static int64_t add_entry(Reporter *r, Text *bytes) {
  vec_each (start, r->starts)
    if (*start + bytes->length <= r->table.length &&
        !memcmp(text_string(&r->table) + *start, text_string(bytes), bytes->length))
      return (int64_t)*start;
  ir_push(r->entry->ir, &r->starts, r->table.length);
  text_append(&r->table, text_string(bytes), bytes->length);
  return (int64_t)vec_last(r->starts);
}

// Threads claim their words with atomics, and only the host reads those. So a buffer is not marked
// as written, which would have launches and threads wait for each other.
static Symbol *add_parameter(const Reporter *r, Symbol *parameter) {
  Ir *ir = r->entry->ir;
  Function *f = r->kernel;
  uint8_t *access = ir_array(ir, uint8_t, f->parameters.count + 1);
  for (int i = 0; i < f->parameters.count; i++) access[i] = f->access[i];
  access[f->parameters.count] = parameter->role == ROLE_BUFFER ? ACCESS_READS : 0;
  f->access = access;
  ir_push(ir, &f->parameters, parameter);
  return parameter;
}

// Vulkan's devices need not have atomics on 64 bits, so the buffers are of words.
static void store_wide(Ir *ir, Stmt *block, Symbol *buffer, Expr at, Expr value) {
  for (int half = 0; half < 2; half++)
    stmt_append(ir, block,
                stmt_store(ir, buffer, make_by(ir, OP_ADD, at, half),
                           make_cast(ir, TYPE_U32, make_by(ir, OP_SHR, value, half ? 32 : 0))));
}

// Appends an atomic, and returns the word that it found.
static Expr append_atomic(Ir *ir, Stmt *block, Stmt *atomic, const char *name) {
  atomic->symbol = symbol_new(ir, name, TYPE_U32, ROLE_VALUE);
  stmt_append(ir, block, atomic);
  return expr_var(ir, atomic->symbol);
}

static Stmt *access_message(Ir *ir, StmtKind kind, Symbol *failure) {
  Stmt *s = stmt_new(ir, kind);
  s->buffer = failure;
  ir_push(ir, &s->exprs, make_index(ir, FAILURE_MESSAGE));
  return s;
}

static Stmt *assign(Ir *ir, Symbol *variable, Expr value) {
  return stmt_store(ir, variable, make_index(ir, 0), make_cast(ir, variable->element, value));
}

static Stmt *note_failure(Reporter *r, Channels *c, const Stmt *fail) {
  Ir *ir = r->entry->ir;
  if (!c->failure) {
    c->failure = add_parameter(r, symbol_buffer(ir, "failure", TYPE_U32, MEMORY_HEAP));
    c->message = symbol_buffer(ir, "failed.message", TYPE_U32, MEMORY_REGISTER);
  }
  int code = fail->fail.code;
  // In a captured stream the failure's address is null, so a bad read faults as it would unchecked.
  if (code != halide_error_code_access_out_of_bounds)
    r->must_wait = code == halide_error_code_requirement_failed ? "`require`" : "check in a kernel";

  Text message = {&ir->arena};
  text_append(&message, (char[]){(char)-code, (char)fail->exprs.count}, WEFT_MESSAGE_TEXT);
  text_append(&message, fail->fail.message, strlen(fail->fail.message) + 1);
  int64_t number = 1 + add_entry(r, &message);
  Stmt *note = assign(ir, c->message, expr_int(ir, TYPE_U32, number));
  if (fail->exprs.count) {
    if (!c->index) c->index = symbol_buffer(ir, "failed.index", TYPE_U64, MEMORY_REGISTER);
    note = stmt_pair(ir, assign(ir, c->index, stmt_expr(fail, 0)), note);
  }
  if (!r->keeps_first) return note;
  return stmt_if(ir, make_by(ir, OP_EQ, first_element(ir, c->message), 0), note, NULL);
}

static Stmt *declare(Ir *ir, Symbol *variable, Stmt *body) {
  if (!variable) return body;
  return stmt_allocate(ir, variable, make_index(ir, 1),
                       stmt_pair(ir, assign(ir, variable, make_index(ir, 0)), body));
}

// Follows a kernel's body with the report of the thread's failure.
static Stmt *with_report(Ir *ir, const Channels *c, Stmt *body) {
  Stmt *all = stmt_new(ir, STMT_BLOCK), *claim = stmt_new(ir, STMT_BLOCK);
  Expr message = first_element(ir, c->message);
  Stmt *swap = access_message(ir, STMT_COMPARE_AND_SWAP, c->failure);
  ir_push(ir, &swap->exprs, message);
  ir_push(ir, &swap->exprs, expr_int(ir, TYPE_U32, 0));
  Expr old = append_atomic(ir, claim, swap, "first");
  if (c->index) {
    Stmt *index = stmt_new(ir, STMT_BLOCK);
    store_wide(ir, index, c->failure, make_index(ir, FAILURE_INDEX), first_element(ir, c->index));
    stmt_append(ir, claim, stmt_if(ir, make_by(ir, OP_EQ, old, 0), index, NULL));
  }
  // Swaps of one word take turns, which is slow if millions of threads fail.
  old = append_atomic(ir, all, access_message(ir, STMT_ATOMIC_LOAD, c->failure), "earlier");
  stmt_append(ir, all, stmt_if(ir, make_by(ir, OP_EQ, old, 0), claim, NULL));
  body = stmt_pair(ir, body, stmt_if_rarely(ir, make_by(ir, OP_NE, message, 0), all));
  return declare(ir, c->message, declare(ir, c->index, body));
}

static Stmt *count_line(Ir *ir, Symbol *lines, int position) {
  return stmt_atomic(ir, OP_ADD, lines, make_index(ir, position), expr_int(ir, TYPE_U32, 1));
}

static Stmt *record_line(Reporter *r, Channels *c, const Stmt *print) {
  Ir *ir = r->entry->ir;
  if (!c->lines) c->lines = add_parameter(r, symbol_buffer(ir, "lines", TYPE_U32, MEMORY_HEAP));
  if (!r->must_wait) r->must_wait = "`print`";
  Text format = {&ir->arena};
  ExprList values = encode_print(ir, print, &format);
  Stmt *all = stmt_new(ir, STMT_BLOCK), *record = stmt_new(ir, STMT_BLOCK);
  Expr line = append_atomic(ir, all, count_line(ir, c->lines, LINES_COUNT), "line");
  Expr at = make_by(ir, OP_MUL, make_cast(ir, TYPE_I32, line), 2 * (int64_t)r->record_words);
  for (int i = 0; i <= values.count; i++)
    store_wide(ir, record, c->lines, make_by(ir, OP_ADD, at, LINES_RECORDS + (2 * (int64_t)i)),
               i ? values.items[i - 1] : expr_int(ir, TYPE_U64, add_entry(r, &format)));
  Stmt *carry = stmt_if(ir, make_by(ir, OP_EQ, line, UINT32_MAX),
                        count_line(ir, c->lines, LINES_COUNT + 1), NULL);
  stmt_append(ir, all, stmt_if(ir, make_by(ir, OP_LT, line, WEFT_GPU_MAX_LINES), record, carry));
  return stmt_around(ir, STMT_COLD, all);
}

static Stmt *visit_kernel(void *data, Stmt *s) {
  Reporter *r = data;
  if (s->kind == STMT_FAIL) return note_failure(r, map_get(&r->channels, r->kernel), s);
  if (s->kind == STMT_PRINT) return record_line(r, map_get(&r->channels, r->kernel), s);
  return stmt_map_children(r->entry->ir, s, visit_kernel, r);
}

static bool has_different_failures(Ir *ir, Stmt *body) {
  StmtList all = {0};
  stmt_collect(ir, body, &all);
  const char *message = NULL;
  vec_each (s, all) {
    if ((*s)->kind != STMT_FAIL) continue;
    if ((*s)->exprs.count || (message && strcmp(message, (*s)->fail.message) != 0)) return true;
    message = (*s)->fail.message;
  }
  return false;
}

static int longest_record(Ir *ir, const Module *module) {
  StmtList all = {0};
  vec_each (kernel, module->kernels) stmt_collect(ir, (*kernel)->body, &all);
  int values = 0;
  vec_each (s, all)
    if ((*s)->kind == STMT_PRINT)
      values = (int)max64(values, encode_print(ir, *s, &(Text){&ir->arena}).count);
  return 1 + values;
}

// Gives each launch its new arguments, and tests its code.
static Stmt *visit_host(void *data, Stmt *s) {
  const Reporter *r = data;
  Ir *ir = r->entry->ir;
  if (!is_launch(s)) return stmt_map_children(ir, s, visit_host, data);
  const Channels *c = map_get(&r->channels, s->function);
  Stmt *block = stmt_new(ir, STMT_BLOCK), *launch = stmt_copy(ir, s);
  Expr args[] = {r->entry->gpu_call, expr_var(ir, r->reports)};
  if (c->failure) append_checked_call(ir, block, "weft_gpu_expect_failure", args, COUNT_OF(args));
  if (c->lines) append_checked_call(ir, block, "weft_gpu_expect_lines", args, COUNT_OF(args));
  const SymbolList *parameters = &s->function->parameters;
  for (int i = s->exprs.count - LAUNCH_ARGUMENTS; i < parameters->count; i++) {
    const Symbol *p = parameters->items[i];
    Expr address = expr_load(ir, TYPE_HANDLE, r->reports,
                             make_index(ir, p == c->lines ? REPORTS_LINES : REPORTS_FAILURE),
                             expr_bool(ir, true));
    ir_push(ir, &launch->exprs, address);
  }
  append_checked(ir, block, launch);
  return block;
}

Stmt *collect_reports(Entry *entry, Stmt *body) {
  Ir *ir = entry->ir;
  Reporter r = {entry,
                symbol_buffer(ir, "reports", TYPE_HANDLE, MEMORY_STACK),
                {&ir->arena},
                .record_words = longest_record(ir, entry->module)};
  vec_each (kernel, entry->module->kernels) {
    r.kernel = *kernel;
    r.keeps_first = has_different_failures(ir, r.kernel->body);
    Channels *c = ir_new(ir, Channels);
    ir_put(ir, &r.channels, *kernel, c);
    r.kernel->body = visit_kernel(&r, r.kernel->body);
    if (c->failure) r.kernel->body = with_report(ir, c, r.kernel->body);
  }
  body = visit_host(&r, body);
  if (!r.table.length) return body;

  Stmt *all = stmt_new(ir, STMT_BLOCK), *end = stmt_new(ir, STMT_BLOCK);
  if (r.must_wait)
    append_checked_call(ir, all, "weft_gpu_refuse_capture",
                        (Expr[]){entry->gpu_call, expr_string(ir, r.must_wait)}, 2);
  Symbol *table = symbol_data(ir, "messages", TYPE_U8, text_string(&r.table), r.table.length);
  Expr fields[REPORTS_SIZE] = {[REPORTS_FAILURE] = expr_int(ir, TYPE_HANDLE, 0),
                               [REPORTS_LINES] = expr_int(ir, TYPE_HANDLE, 0),
                               [REPORTS_TABLE] = expr_var(ir, table),
                               [REPORTS_BYTES] = expr_int(ir, TYPE_HANDLE, (int64_t)r.table.length),
                               [REPORTS_WORDS] = expr_int(ir, TYPE_HANDLE, r.record_words)};
  for (int i = 0; i < REPORTS_SIZE; i++)
    stmt_append(ir, all, stmt_store(ir, r.reports, make_index(ir, i), fields[i]));
  append_checked_call(ir, end, "weft_gpu_report",
                      (Expr[]){entry->gpu_call, expr_var(ir, r.reports)}, 2);
  stmt_append(ir, all, stmt_finally(ir, body, end));
  return stmt_allocate(ir, r.reports, make_index(ir, REPORTS_SIZE), all);
}
