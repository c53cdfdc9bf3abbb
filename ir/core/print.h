// The IR as text, for people.
//
// The exact form shows every node, for work on the compiler. The tidy form reads like a program: it
// leaves out hints, broadcasts, conversions of indices, addresses and the passing on of errors, and
// shows each kernel where it is launched.
#ifndef WEFT_IR_CORE_PRINT_H
#define WEFT_IR_CORE_PRINT_H

#include "ir/core/stmt.h"

// Large parts that are shared get names: "let t0 = ... in ...".
const char *print_expr(Ir *ir, Expr e);
const char *print_tidy_expr(Ir *ir, Expr e);
const char *print_quoted(Ir *ir, const char *text);
// With as few digits as give the value back.
const char *print_real(Ir *ir, double value, Type type);

// How tightly an infix operator binds, from 1 for `||`; or 0 for any other node.
enum { BINDS_AS_SUM = 9, BINDS_AS_PRODUCT, BINDS_AS_UNARY };
int infix_precedence(Expr e);

// A line, and what it stands for.
typedef struct PrintedLine {
  const char *text;
  int indent; // In columns.
  const Stage *stage;
  Pos pos;
  int mark; // The statement's.
} PrintedLine;

typedef Vec(PrintedLine) PrintedLines;

// Appends a line, in several pieces if it is long.
void print_line(Ir *ir, PrintedLines *lines, PrintedLine line);
void print_tidy_stmt(Ir *ir, PrintedLines *lines, const Stmt *s, int indent);
void print_module_lines(Ir *ir, PrintedLines *lines, const Module *module);
void print_lines(Text *out, PrintedLines lines);
void print_module(Ir *ir, Text *out, const Module *module);

// As a loop of that kind begins: "for", "parallel", ...
const char *loop_keyword(LoopKind kind);
const char *memory_keyword(Memory memory);

#endif
