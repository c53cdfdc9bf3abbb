// `compute_with` on a contraction: another function of the same sums, stored from the same tiles.
//
//   dst(d, i) = o(d, i) / total(i);  lse(i) = top(i) + log(total(i));  lse.compute_with(dst)
#include "ir/schedule/members.h"

static bool is_coordinate(Expr e) { return e->op == OP_VAR && e->symbol->role == ROLE_COORDINATE; }

// Pairs the follower's coordinates with the host's, by where the two call the same member.
static void match_coordinates(const Finder *f, Expr call, ContractionFollower *follower) {
  vec_each (i, f->instances) {
    for (int d = 0; i->call->func == call->func && d < call->count; d++)
      if (is_coordinate(call->args[d]) && is_coordinate(i->call->args[d]) &&
          follower->dimensions[call->args[d]->symbol->dimension] < 0)
        follower->dimensions[call->args[d]->symbol->dimension] =
            i->call->args[d]->symbol->dimension;
  }
}

static bool has_the_dimensions(const Finder *f, const ContractionFollower *follower) {
  unsigned taken = 0, columns = 0, all = (1U << f->host->func->dimensions) - 1;
  for (int d = 0; d < follower->func->dimensions; d++) {
    if (follower->dimensions[d] < 0 || taken >> follower->dimensions[d] & 1) return false;
    taken |= 1U << follower->dimensions[d];
  }
  for (int d = 0; d < f->host->func->dimensions; d++)
    columns |= (unsigned)(f->found->groups[d] == GROUP_COLUMNS && !f->found->divisors[d]) << d;
  return taken == all || taken == (all & ~columns);
}

// Whether `first` comes before `second` in the pipeline.
static bool precedes(const Pipeline *pipeline, const Func *first, const Func *second) {
  vec_each (func, pipeline->funcs)
    if (*func == first || *func == second) return *func != second;
  return false;
}

static bool is_read(const Pipeline *pipeline, const Func *func) {
  vec_each (reader, pipeline->funcs)
    vec_each (stage, (*reader)->stages)
      vec_each (use, (*stage)->uses)
        if (use->call->func == func) return true;
  return false;
}

static const char *why_not_ready(const Finder *f, const Pipeline *pipeline, Expr value,
                                 const Contraction *found) {
  ExprList nodes = nodes_with_calls(f->ir, value);
  vec_each (node, nodes) {
    if ((*node)->op == OP_EXTERN) return "it calls an extern function";
    if ((*node)->op != OP_CALL) continue;
    const Func *callee = (*node)->func;
    if (contraction_member(found, callee) && !has_instance(f, *node))
      return ir_format(f->ir, "it reads '%s' at other points", callee->name);
    if (!has_instance(f, *node) && callee->kind != FUNC_INPUT &&
        !precedes(pipeline, callee, f->host->func))
      return ir_format(f->ir, "it reads '%s', which is not ready by then", callee->name);
  }
  return NULL;
}

const char *why_no_follower(Ir *ir, const Pipeline *pipeline, const Stage *host, const Map *stored,
                            const Func *func, Contraction *found) {
  if (func->stages.count > 1 || (func->kind != FUNC_PLAIN && func->kind != FUNC_OUTPUT) ||
      host->index)
    return "one of the two has updates, or is not a plain function";
  if (func->written_in || func->repeat || host->func->written_in || host->func->repeat)
    return "one of them is part of a 'repeat'";
  if (precedes(pipeline, func, host->func) && is_read(pipeline, func))
    return ir_format(ir, "it is read, and is not defined after '%s'", host->func->name);
  Finder f = {ir, host, ir_new(ir, Contraction), {ir, stored}};
  why_not_contracted(&f);
  vec_each (i, f.instances)
    if (has_checked_read(&f, i)) return "a sum takes indices or a range from data";
  ContractionFollower follower = {func};
  for (int d = 0; d < func->dimensions; d++) follower.dimensions[d] = -1;
  Expansion expansion = {ir, stored};
  ExprList values = {0};
  vec_each (value, func->stages.items[0]->values) {
    ir_push(ir, &values, expand_inline_calls(&expansion, *value));
    ExprList nodes = nodes_with_calls(ir, vec_last(values));
    vec_each (node, nodes)
      if ((*node)->op == OP_CALL) match_coordinates(&f, *node, &follower);
  }
  if (!has_the_dimensions(&f, &follower))
    return "it must read the same sums at the same points, and have the same dimensions or all but "
           "the columns";
  Expr point[MAX_DIMENSIONS];
  for (int d = 0; d < func->dimensions; d++) point[d] = host->left[follower.dimensions[d]];
  vec_each (value, values) {
    const char *why = why_not_ready(&f, pipeline, expr_at_point(ir, func, *value, point), found);
    if (why) return why;
  }
  ir_push(ir, &found->followers, follower);
  vec_each (between, expansion.written_out) ir_push(ir, &found->written_out, *between);
  return NULL;
}
