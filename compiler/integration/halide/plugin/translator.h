// Translates the pipeline of a Halide generator into Weft's language.
//
// This folder is a plugin for the user's own Halide. `weft import` holds its text, compiles that
// on first use, and has the generator load it; see ../generator.c.
//
//   graph.cpp        lists the functions, finds what each one is, and names everything
//   idioms.cpp       recognises what Halide's library has expanded, such as boundary conditions
//   expressions.cpp  operators and variables;  calls.cpp  intrinsics, math and externs
//   statements.cpp   definitions and updates;  arguments.cpp  the signature
//   schedule.cpp     directives, from the loops that a schedule has left
#ifndef WEFT_COMPILER_INTEGRATION_HALIDE_PLUGIN_TRANSLATOR_H
#define WEFT_COMPILER_INTEGRATION_HALIDE_PLUGIN_TRANSLATOR_H

#include "compiler/integration/halide/plugin/terms.h"

#include <Halide.h>

#include <deque>
#include <optional>
#include <stdexcept>

namespace weft {

using namespace Halide;
using namespace Halide::Internal;

// Of something that Weft cannot express.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A definition or an update, with its lets written out as a graph.
struct Step {
  vector<Expr> indices, values;
  Expr where;
  vector<ReductionVariable> ranges;
  std::map<string, string> loops; // Weft's names for its variables.
};

struct Boundary {
  string kind;
  Expr read;            // A call of the source.
  vector<Range> ranges; // Undefined for a dimension that is left as it is.
  vector<Expr> outside; // Of constant_exterior.
};

// An input buffer or a Func.
struct Entity {
  enum Role : unsigned char { INPUT, PLAIN, ALIAS, BOUNDARY, REDUCTION, EXTERN, WRAPPER };
  Role role = PLAIN;
  Function function;
  vector<Parameter> buffers; // If it is an argument.
  string name, declared;     // The second is an argument's name in the metadata.
  vector<string> coordinates;
  vector<Step> steps;
  Entity *source = nullptr; // Of an ALIAS, a BOUNDARY or a WRAPPER.
  Boundary boundary;
  string reduction; // The builtin that does the same, if any,
  Expr term;        // and what that is given.
  std::set<const Entity *> readers;
  std::set<const Entity *> shaped_by; // The other arguments that its declaration uses.
  bool is_output = false, is_in_place = false;
  int first_update = 1; // The step that Weft calls update(0).
};

// A scalar, or else a buffer.
struct Formal {
  Parameter scalar;
  string name;
  Entity *buffer;
};

// The variables that an expression may use, and what has been translated with them.
struct Context {
  Names names;
  std::map<string, const Term *> variables{};
  std::map<Expr, const Term *, ExprCompare> done[2]{}; // By is_index.
  bool is_index = false;
};

// ---- idioms.cpp

vector<Expr> operands_of(const Expr &e);
// Each node once, operands first.
vector<Expr> nodes_of(const vector<Expr> &roots);
Expr without_hints(Expr e);
bool is_call_at(const Expr &e, const Function &f, const vector<Expr> &indices, int element);
Step step_of(const Definition &definition);
// The function or the buffer that `f` merely reads at its own point, as a call; or undefined.
Expr copied_by(const Function &f);
std::optional<Boundary> boundary_of(const Function &f);
// Sets `reduction` and `term`, if the function is no more than a reduction.
void find_reduction(Entity &entity);

struct Approximation {
  const char *name;
  Expr pattern; // Of the variable "x".
};
// The one that `e` is the expansion of, or null.
const Approximation *approximation_of(const Expr &e, Expr *argument);

// ---- graph.cpp

// Halide's name without what made it unique. Empty if Halide chose it.
string given_name(const string &name);
bool has_directives(const Function &f);
// Weft's name for one of the function's pure variables.
string coordinate(const Entity &e, const string &variable);
vector<string> storage_order(const Entity &e); // Its coordinates, innermost first.
string type_name(Type type);

class Translator {
public:
  // The functions in `scheduled` are written as if they had directives. Any that has is added.
  Translator(AbstractGenerator &generator, bool keeps_schedule, std::set<string> &scheduled);

  // `fn`s and `extern`s that the pipeline needs, by name.
  std::map<string, string> declarations;
  string signature(const string &name);
  string body();
  // Without its first and last lines, and with a line for each directive.
  string schedule();
  bool uses_gpu() const;

private:
  friend class Scheduler;
  Pipeline pipeline;
  Target target;
  bool keeps_schedule;
  std::set<string> &scheduled; // By their given names.
  Terms terms;
  Names globals;
  std::deque<Entity> entities;
  std::map<string, Entity *> functions, buffers; // By Halide's names.
  vector<Entity *> order;                        // Producers first.
  vector<Formal> inputs, outputs;
  // For each embedded buffer: its name, and whether the preamble has it yet.
  std::map<string, std::pair<string, bool>> tables;
  size_t table_values = 0;
  std::map<Parts, const Term *> tuples; // Reads, by their elements.
  Parts preamble;                       // Tables and assertions.

  // graph.cpp
  void add_arguments(AbstractGenerator &generator);
  Entity *entity_of(const Function &f);
  Entity *callee_of(const Expr &call);
  void classify(Entity &e);
  void visit(Entity &e, std::set<const Entity *> &seen);
  void name_functions();
  void name_coordinates();

  // expressions.cpp
  const Term *term(const Expr &e, Context &c);
  const Term *translate(const Expr &e, Context &c);
  const Term *constant(const Expr &e);
  const Term *variable(const Variable *v, Context &c);
  const Term *conversion(const Cast *cast, Context &c);
  const Term *binary(const Expr &a, const string &op, const Expr &b, Context &c);
  const Term *arithmetic(const Expr &e, const string &op, Context &c);
  const Term *extreme(const Expr &e, Context &c);
  const Term *choice(const Expr &e, Context &c);
  const Term *cast_to(Type type, const Term *t);
  // Of the type itself, or of a constant that gets it with nothing beside it.
  const Term *typed(const Expr &e, Context &c);
  const Term *firmly_typed(const Expr &e, Context &c);
  Parts alike(const vector<Expr> &list, Context &c);
  const Term *narrowed(Type type, const Term *t);
  const Term *range(const Expr &min, const Expr &extent, Context &c);
  const Term *field(const Entity &buffer, int dimension, const string &suffix);

  // calls.cpp
  const Term *call(const Call *op, Context &c);
  const Term *read(const Call *op, Context &c);
  const Term *table(const Call *op, Context &c);
  const Term *intrinsic(const Call *op, Context &c);
  const Term *fixed_point(const Call *op, Context &c);
  const Term *interpolation(const Call *op, Context &c);
  const Term *strict(const Call *op, Context &c);
  const Term *effect(const Call *op, Context &c);
  const Term *math(const Call *op, Context &c);
  const Term *external(const Call *op, Context &c);
  const Term *approximation(const Approximation &a, const Expr &argument, Context &c);
  const Term *external_argument(const Expr &e, Context &c);
  const Term *message(const Expr &error, Context &c);
  string symbol(const string &name, bool is_mangled, Type result,
                const vector<ExternFuncArgument> &arguments);

  // statements.cpp
  Parts indices(const vector<Expr> &list, Context &c);
  const Term *tuple(const vector<Expr> &values, Context &c);
  void bind_ranges(Step &step, Context &c);
  const Term *ranged(const Term *value, const Step &step, Context &c);
  const Term *reduction(Entity &e, const Parts &point, const Context &outer);
  Context context_of(const Entity &e, Step &step);
  const Term *update(Entity &e, Step &step);
  const Term *boundary(const Entity &e);
  const Term *extern_stage(const Entity &e);
  void add_statements(Entity &e, Parts &statements);

  // arguments.cpp
  void add_assertion(const Expr &condition, const string &text);
  string constraint(const Formal &formal, int d, const string &name, const Expr &value);
  string dimension(const Formal &formal, int d);
  string scalar(const Formal &formal);
  string declaration(const Formal &formal);
};

} // namespace weft

#endif
