// The second half of the front end: it runs the syntax tree as a compile-time program, whose
// values are constants, typed expressions and functions, and whose effect is to build a pipeline.
#ifndef WEFT_COMPILER_FRONT_ELABORATE_H
#define WEFT_COMPILER_FRONT_ELABORATE_H

#include "compiler/front/front.h"
#include "compiler/front/reader.h"
#include "ir/schedule/directive.h"

// Holds every i64 and every u64.
__extension__ typedef __int128 Int128;

typedef struct Value Value;
typedef struct Scope Scope;
typedef struct Front Front;
typedef struct OpenRepeat OpenRepeat;

typedef enum ValueKind {
  // Numbers. The first three are untyped, and take the type of whatever they are combined with.
  VALUE_INTEGER,
  VALUE_REAL,
  VALUE_CHOICE,
  VALUE_EXPR,
  VALUE_TUPLE,
  VALUE_TABLE,
  VALUE_RANGE,
  VALUE_DIMENSION, // A range that also has .min, .max, .extent and .stride.
  VALUE_TYPE,
  VALUE_STRING,
  VALUE_FUNCTION,
  VALUE_FAMILY,
  VALUE_MACRO, // A `fn`, a template or an extern.
  VALUE_BUILTIN,
  VALUE_DEFERRED, // Only in a binding: evaluated when its name is used.
  VALUE_BROKEN,   // Likewise: its definition had an error, so uses fail without another message.
} ValueKind;

// A select or mux whose arms have no type.
typedef struct Choice {
  Op op;
  Expr selector;
  const Value *arms;
  int count, depth;
  bool has_real;
} Choice;

typedef struct Span {
  Expr begin, end;
  bool reverse;
  Expr extent, stride; // Of a VALUE_DIMENSION.
} Span;

typedef struct Function {
  Func *func;
  const Scope *instance;   // The body of the template whose result it is, or null.
  const Node *declaration; // Of a buffer argument,
  const Func *buffer;      // and that argument if `func` stands in for it, as inside a `repeat`.
} Function;

typedef struct Family {
  const char *name;
  Map members; // From an i64 constant to a Value.
  bool broken;
} Family;

// Syntax with the names that it sees.
typedef struct Closure {
  const Node *node;
  Scope *scope;
  bool once; // For a VALUE_DEFERRED: evaluate it at the first use only, and keep the value.
} Closure;

typedef enum BuiltinForm {
  BUILTIN_NUMBER,  // `op` on operands brought to one type.
  BUILTIN_FOLD,    // Likewise, on two or more.
  BUILTIN_INTEGER, // ... an integer type.
  BUILTIN_FLOAT,   // ... a float type.
  BUILTIN_CONVERT,
  BUILTIN_SELECT,
  BUILTIN_MUX,
  BUILTIN_REQUIRE,
  BUILTIN_RANDOM, // Gives f32 if `op` is OP_CAST.
  BUILTIN_REVERSE,
  BUILTIN_LANES,
  BUILTIN_REDUCE,
  BUILTIN_ARG_REDUCE,
  BUILTIN_BOUNDARY, // OP_SELECT is constant_exterior.
  BUILTIN_OWN,      // `call` does it all.
} BuiltinForm;

typedef struct Builtin {
  const char *name;
  BuiltinForm form;
  Op op;
  // Gets a call whose arguments are neither counted nor evaluated.
  Value (*call)(Front *f, const struct Builtin *builtin, const Node *call, Scope *scope);
} Builtin;

struct Value {
  ValueKind kind;
  union {
    Int128 integer;
    double real;
    Choice *choice;
    Expr expr;
    struct {
      const Value *items;
      int count;
    };
    const Span *span;
    Type type;
    const char *string;
    Function *function;
    Family *family;
    Closure *closure;
    const Builtin *builtin;
  };
};

typedef struct Binding {
  const char *name;
  Pos pos;
  const char *role; // If a coordinate may not share the name: "a let", "an option", ...
  Value value;
  int serial;
  struct Binding *previous;
} Binding;

struct Scope {
  Scope *parent;
  int serial_limit; // If not 0, its parents' bindings from this serial on are hidden from it.
  int count;
  Binding *last;
  Map index; // Once it has many.
};

// What a definition or an instantiation is to make.
typedef struct Destination {
  const char *name;   // Of the function.
  const char *prefix; // Of a template's inner functions.
  Function *output;   // If it is an output.
} Destination;

// A pipeline's or a template's statements.
typedef struct Body {
  const Node *block;
  Scope *scope;       // Where functions go; its parent has the arguments.
  const char *result; // A template's, or null.
  Destination destination;
} Body;

// The definition or update being built.
typedef struct Draft {
  Func *func;
  Expr left[MAX_DIMENSIONS];
  int rest;   // The first dimension that `...` stands for, or -1 with no `...`.
  bool grows; // The functions that it calls decide how many dimensions `...` stands for.
  bool reads_itself;
  FuncList reductions;
} Draft;

// What is known of a function beyond the IR.
typedef struct FuncInfo {
  const Stage *reader; // The first stage of another function to read it.
  FuncList reductions; // In the order that they begin.
} FuncInfo;

struct Front {
  Ir *ir;
  Reader reader;
  const FrontOptions *options;
  Pipeline *pipeline;
  int serial, depth, steps, iterations, stages;
  Vec(const Node *) expansions; // The calls of the templates and `fn`s being expanded.
  Body *body;
  Draft *draft;      // Or null.
  bool needs_stage;  // Set by a reduction outside any definition that cannot be unrolled.
  FuncList implicit; // Those that a `+=` defined.
  FuncList order;    // A function for each finished stage.
  Map func_infos;    // From a function to its FuncInfo.
  Map uses;          // From a call to where it was last written.
  bool strict;       // By the target's strict_float, or inside a call of that builtin.
  bool types_only;   // Inside type_of, whose operand is evaluated and thrown away.
  bool in_schedule;
  const Directive *within; // The `specialize` whose block this is.
  const Func *scheduling;  // What the directive being read is for.
  Map unschedulable;       // Functions with an error in a directive, which may lack loops.
  Map externs;             // From each NODE_EXTERN to its Extern.
  Symbol *user_context;    // If the target has one.
  Scope *arguments;
  Map carried;        // The functions that hold the result of a `repeat`.
  OpenRepeat *repeat; // The innermost one that is being read, or null.
};

// scope.c
Scope *scope_new(Front *f, Scope *parent);
// A scope that will never see what its parents gain from now on.
Scope *scope_snapshot(Front *f, Scope *parent);
Binding *scope_own(const Scope *scope, const char *name);
Binding *scope_find(const Scope *scope, const char *name);
// The first replaces any binding of that name in that scope; the second refuses to.
Binding *scope_set(Front *f, Scope *scope, const char *name, Pos pos, Value value);
Binding *scope_declare(Front *f, Scope *scope, const char *name, Pos pos, Value value);
// "; did you mean ...?" from the visible names, or "".
const char *scope_hint(Front *f, const Scope *scope, const char *name, bool with_parents);
// Counts work against the limits.
void spend_steps(Front *f, Pos pos, int steps);
void enter_expansion(Front *f, const Node *call);
FuncInfo *func_info(Front *f, const Func *func);
static inline bool has_errors(const Front *f) { return f->ir->diag.errors > f->reader.first_error; }
static inline const char *plural(int count) { return count == 1 ? "" : "s"; }

// unknown.c
_Noreturn void refuse_name(Front *f, const Node *node, const Scope *scope);
_Noreturn void refuse_directive(Front *f, const Node *call);
// Whether one of the pipeline's buffers has a dimension of that name.
bool names_a_dimension(const Front *f, const char *name);

// advice.c. Each advise_ function returns a hint to append to an error message.
const char *advise_cast(Front *f, Value v, Type to);
const char *advise_index(Front *f, Expr index);
const char *advise_constant(Front *f, Value v, Type type);
// Refuses an integer weight between integers, which no cast of the result could put right.
void check_lerp_weight(Front *f, const Value *args, Pos pos);

// values.c
static inline Value value_of(Expr e) { return (Value){VALUE_EXPR, .expr = e}; }
static inline Value value_integer(Int128 n) { return (Value){VALUE_INTEGER, .integer = n}; }
static inline Value value_real(double r) { return (Value){VALUE_REAL, .real = r}; }
static inline bool is_literal(Value v) { return v.kind == VALUE_INTEGER || v.kind == VALUE_REAL; }
static inline bool is_untyped(Value v) { return is_literal(v) || v.kind == VALUE_CHOICE; }
static inline bool is_number(Value v) { return is_untyped(v) || v.kind == VALUE_EXPR; }
static inline bool is_range(Value v) { return v.kind == VALUE_RANGE || v.kind == VALUE_DIMENSION; }
static inline bool is_untyped_real(Value v) {
  return v.kind == VALUE_REAL || (v.kind == VALUE_CHOICE && v.choice->has_real);
}
// "a tuple", "u8", ...
const char *describe_value(Front *f, Value v);
void expect_number(Front *f, Value v, Pos pos);
// A node in the pipeline's float mode, folded if its operands are constants.
Expr build_node(Front *f, ExprNode shape, Pos pos);
Expr typed_op(Front *f, Op op, const Expr *args, int count, Pos pos);
Expr build2(Front *f, Op op, Expr a, Expr b, Pos pos);
Expr build_cast(Front *f, Type type, Expr e, Pos pos);
// Replaces nodes as expr_replace does, and folds constants. If `needed`, it also folds
// the float operations that strict_float would leave until run time.
Expr refold(Front *f, Expr e, Map *replaced, bool needed, Pos pos);
// The operands' common type, by the mixed-operand rule. `what` names the operation in errors.
Type common_type(Front *f, const Value *values, int count, const char *what, Pos pos);
// f32 for the two types that are only for storage.
Type arithmetic_type(Type type);
// The first is an implicit conversion, which refuses a constant that does not fit. The second is a
// cast.
Expr convert_value(Front *f, Value v, Type type, Pos pos);
Expr cast_value(Front *f, Value v, Type type, Pos pos);
// A typed number as it is, or an untyped one as i32 or f32.
Expr with_default_type(Front *f, Value v, Pos pos);
Expr as_condition(Front *f, Value v, Pos pos);
// An i32 or a u32.
Expr as_small_integer(Front *f, Value v, const char *what, Pos pos);
// Refuses what is not made of constants, scalars and buffer shapes.
void expect_uniform(Front *f, Expr e, const char *what, Pos pos);
Expr as_uniform_i32(Front *f, Value v, const char *what, Pos pos);
int64_t as_constant_integer(Front *f, Value v, const char *what, Pos pos);
bool as_constant_bool(Front *f, Value v, const char *what, Pos pos);
const char *as_string(Front *f, Value v, Pos pos);
// The elements of a tuple, or a number alone.
const Value *elements_of(Front *f, const Value *v, int *count, Pos pos);
// A value for `func`: its constants take the function's types and, if `widens`, so do other values
// that the mixed-operand rule would turn into them.
ExprList conform_value(Front *f, Value v, const Func *func, bool widens, Pos pos);

// indices.c
// An index of dimension `d` of `func`, as an i32 or a u32.
Expr as_index(Front *f, Value v, const Func *func, int d, Pos pos);
Value make_range(Front *f, Value a, Value b, Pos pos);
// `inside(i, a..b)`. Where coordinates decide it, it is marked as likely.
Value call_inside(Front *f, const Builtin *builtin, const Node *call, Scope *scope);
void expect_uniform_range(Front *f, const Span *span, const char *what, Pos pos);
// These three fill in a stage from a NODE_OVER. The first binds its variables in `scope`, which is
// the statement's own. The second evaluates their ranges; with `may_reorder`, a range may use a
// variable that is written before it.
void declare_over(Front *f, const Node *over, Scope *scope, Stage *stage);
void evaluate_over(Front *f, const Node *over, const Scope *scope, Stage *stage, bool may_reorder);
void evaluate_conditions(Front *f, const Node *over, Scope *scope, Stage *stage);

// operators.c
bool is_float_value(Value v);
Value apply_unary(Front *f, TokenKind op, Value a, Pos pos);
Value apply_binary(Front *f, TokenKind op, Value a, Value b, Pos pos);
// An operation of one of the first four forms.
Value apply_op(Front *f, Op op, BuiltinForm form, const Value *args, int count, const char *what,
               Pos pos);

// choices.c
// Arms may be numbers, or tuples or tables of one shape. `op` is OP_SELECT or OP_MUX.
Value choose_value(Front *f, Op op, Expr selector, const Value *arms, int count, Pos pos);
Value make_table(Front *f, const Value *items, int count, const char *what, Pos pos);
Value index_table(Front *f, Value table, Value index, Pos pos);

// builtins.c
Scope *builtin_scope(Front *f);
Value call_builtin(Front *f, const Builtin *builtin, const Node *call, Scope *scope);
void expect_arguments(Front *f, const Node *call, const char *name, int least, int most);

// externs.c
Value user_context_value(Front *f);
void declare_extern(Front *f, const Node *node, Scope *scope);
Value call_extern(Front *f, const Closure *declaration, const Node *call, Scope *scope);
Function *instantiate_extern(Front *f, const Closure *declaration, const Node *call, Scope *scope,
                             Destination destination);

// printing.c: `print`, and with OP_SELECT `print_when`.
Value call_print(Front *f, const Builtin *builtin, const Node *call, Scope *scope);

// expressions.c
Value elaborate(Front *f, const Node *node, Scope *scope);
// Evaluates an expression outside any definition, as for a `let`. If it has a reduction that cannot
// be unrolled, the result is a VALUE_DEFERRED, which is evaluated in each stage that uses it.
// `sample`, if set, gets a stand-in that has the same types and reads the same functions.
Value evaluate_or_defer(Front *f, const Node *node, Scope *scope, Value *sample);
Value read_function(Front *f, Func *func, const Expr *indices, Pos pos, const Pos *index_pos);
Expr family_key(Front *f, const Node *index, Scope *scope);
Span buffer_span(Front *f, const Function *buffer, int dimension, Pos pos);

// reductions.c
Value evaluate_reduction(Front *f, const Builtin *builtin, const Node *call, Scope *scope);

// definitions.c
// The function that a statement's left side names.
typedef struct Place {
  Destination destination;
  Function *existing; // Or null.
  Scope *scope;       // Where it goes: under `name` here, or under `key` in `family`.
  const char *name;
  Family *family;
  Expr key;
} Place;
Place find_place(Front *f, const Node *node, Scope *scope);
void fill_place(Front *f, const Place *place, Function *function, Pos pos);
// A new function, or the destination's output with these names for its coordinates.
Function *begin_function(Front *f, Destination destination, const char *const *names, int count,
                         Pos pos);
// Counts a finished stage, gives it its loops, and notes what it reads.
void finish_stage(Front *f, Stage *stage);
// Likewise for the stage of `f->draft`, and ends that draft.
void finish_draft(Front *f, Stage *stage);
// A function with the coordinates and types of `model`, and no stages.
Func *func_like(Front *f, const Func *model, const char *name, FuncKind kind, Pos pos);
// Adds the stage `func(x, ...) = source(x, ...)`.
void add_copy(Front *f, Func *func, Func *source, Pos pos);
// `name`, with a suffix if one of the symbols has it.
const char *distinct_name(Front *f, const char *name, Symbol *const *taken, int count);
void run_definition(Front *f, const Node *statement, Scope *scope);
// Reports the functions that only a `+=` defines and nothing reads, which are probably misspelt.
void check_implicit_definitions(Front *f);

// in_place.c
// Defines an `inout` buffer as its old contents.
void declare_in_place(Front *f, Function *buffer);
// A function that stands in for an `inout` buffer which has no update yet.
Function *copy_old_contents(Front *f, const Function *buffer, const char *name, Pos pos);
// Sees that old contents are read before they are overwritten, once the functions are in order.
void order_old_reads(Front *f);

// repeats.c
void run_repeat(Front *f, const Node *statement, Scope *scope);
void run_next(Front *f, const Node *statement, Scope *outer);
void run_until(Front *f, const Node *statement, Scope *scope);
// Refuses a function of a `repeat` that has ended.
void check_visible(Front *f, const Func *func, Pos pos);
// The innermost `repeat` that is being read, or null.
const Repeat *current_repeat(const Front *f);
// Gives `function` a member for schedules, as in `u.next`.
void add_member(Front *f, Function *function, const char *name, Function *member);
// A template's result gives its name to the instance, and so do its `next` and the like.
void inherit_repeat_members(Front *f, Function *instance, const Function *result);
Function *function_for(Front *f, Func *func);

// templates.c
bool is_template(Value v);
// A template's argument. An instance that is passed straight to it is named after the parameter.
Value evaluate_argument(Front *f, const Node *node, Scope *scope, const char *prefix,
                        const char *parameter);
void run_instantiation(Front *f, const Node *statement, Scope *scope);

// statements.c
void run_block(Front *f, const Node *block, Scope *scope);

// arguments.c
Type evaluate_type(Front *f, const Node *node, Scope *scope);
// Returns the scope that holds them.
const Node *clause_of(const Node *node, const char *name); // Its value, or null.
Scope *declare_arguments(Front *f, const Node *pipeline, Scope *file);

// pipelines.c
// Builds f->pipeline, and returns the scope that its schedules see.
Scope *elaborate_pipeline(Front *f, const Node *node, Scope *file);

// schedules.c
void run_directives(Front *f, const Node *statement, Scope *scope);
// Runs the NODE_SCHEDULE in `items` that fits the target. Returns false if none does.
bool run_schedule(Front *f, NodeList items, Scope *scope);

#endif
