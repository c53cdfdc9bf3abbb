// Encodes what a `print` writes. Its text goes in a table, and is never a printf format.
//
//   print x, "at", y   becomes   values[0] = x;  values[1] = y;  weft_print(format, values)
#include "lowering/host/printing.h"

#include "ir/analysis/range.h"
#include "runtime/include/weft_report_abi.h"

static bool is_text(Expr e) { return e->op == OP_VAR && e->symbol->memory == MEMORY_CONSTANT; }

static char item_of(Expr e) {
  if (is_text(e)) return WEFT_ITEM_TEXT;
  if (e->type.code == CODE_HANDLE) return WEFT_ITEM_POINTER;
  if (type_is_bool(e->type)) return WEFT_ITEM_BOOL;
  if (type_is_float(e->type)) return e->type.bits == 64 ? WEFT_ITEM_F64 : WEFT_ITEM_F32;
  return e->type.code == CODE_UINT ? WEFT_ITEM_UNSIGNED : WEFT_ITEM_SIGNED;
}

static Expr bits_of(Ir *ir, Expr e) {
  if (type_is_index(e->type)) e = make_cast(ir, TYPE_I64, e);
  if (type_is_float(e->type) || e->type.code == CODE_HANDLE)
    e = make_convert(ir, OP_REINTERPRET, TYPE(CODE_UINT, e->type.bits), e);
  return make_cast(ir, TYPE_U64, e);
}

ExprList encode_print(Ir *ir, const Stmt *print, Text *format) {
  ExprList values = {0};
  vec_each (e, print->exprs) {
    text_append(format, &(char){item_of(*e)}, 1);
    if (is_text(*e))
      text_append(format, (*e)->symbol->data, (*e)->symbol->data_bytes);
    else
      ir_push(ir, &values, bits_of(ir, *e));
  }
  text_append(format, &(char){WEFT_ITEM_END}, 1);
  return values;
}

Stmt *print_on_host(const Entry *entry, const Stmt *print) {
  Ir *ir = entry->ir;
  Text format = {&ir->arena};
  ExprList values = encode_print(ir, print, &format);
  Symbol *slots = symbol_buffer(ir, "printed", TYPE_U64, MEMORY_STACK);
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < values.count; i++)
    stmt_append(ir, block, stmt_store(ir, slots, make_index(ir, i), values.items[i]));
  Expr args[] = {
      entry->user_context,
      expr_var(ir, symbol_data(ir, "format", TYPE_U8, text_string(&format), format.length)),
      expr_var(ir, slots)};
  stmt_append(ir, block, stmt_call(ir, NULL, "weft_print", args, COUNT_OF(args)));
  return stmt_allocate(ir, slots, make_index(ir, max64(values.count, 1)), block);
}
