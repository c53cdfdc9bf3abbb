// Gives a contraction a kernel for each generation of tensor cores, and has the host choose.
//
//   if capability < 80 { the portable kernel } else {
//     open the operands' views
//     if capability == 90 { the kernel of groups } else { the kernel of warps }
//   }
#include "lowering/contract/stages.h"
#include "lowering/contract/tensor_cores/plan.h"

enum { LEAST_PADDED = 3 };

// Whole tiles of the innermost mode can be tensor copies, and whole chunks of it any copies.
static void pad_sum(Products *p, ModeGroup group, Type type) {
  if (!p->groups[group].count) return;
  int64_t typical = p->groups[group].items->typical;
  int panel = PANEL_BYTES / type_bytes(type);
  bool are_copies = true;
  vec_each (o, p->operands)
    if ((*o)->summed == group && !(*o)->is_chained)
      are_copies &=
          (*o)->call && (*o)->dense == group && dimension_along(p, (*o)->call, group) >= 0;
  if (typical % panel == 0 || typical >= 4 * (int64_t)panel)
    pad_group(p, group, panel);
  else if (typical >= 2 * (int64_t)chunk_length(type) || (typical >= LEAST_PADDED && are_copies))
    pad_group(p, group, chunk_length(type));
}

static bool add_sources(const Products *p, const Product *product, TileSource *sources,
                        int *count) {
  for (int side = 0; side < 2; side++) {
    const Operand *o = product->operands[side];
    Type type = instruction_type(p, product, side);
    if (!type.bits) return false;
    bool is_known = o->is_chained;
    for (int i = 0; i < *count; i++) is_known |= sources[i].operand == o;
    if (!is_known) sources[(*count)++] = choose_source(p, o, type);
  }
  return true;
}

static Expr ask_runtime(Code *host, const Products *p, const char *function, const char *name) {
  Stmt *call = stmt_call(p->ir, NULL, function, (Expr[]){expr_var(p->ir, p->program->gpu_call)}, 1);
  return make_cast(p->ir, TYPE_INDEX, code_bind(host, call, name, TYPE_I32));
}

static Expr parts_for(const Plan *plan, Expr processors) {
  return count_parts(plan->p, plan->tile,
                     make_by(plan->p->ir, OP_MUL, processors, resident_blocks(plan)));
}

bool contract_on_tensor_cores(Code *host, const Products *whole) {
  Ir *ir = whole->ir;
  const TensorCores *cores = &whole->program->target->gpu.tensor_cores;
  if (cores->warps == SUPPORT_NONE || !instruction_type(whole, whole->outer.items, 1).bits ||
      (whole->inner.count && !instruction_type(whole, whole->inner.items, 1).bits))
    return false;
  Products *p = arena_copy(&ir->arena, whole, sizeof *whole);
  pad_sum(p, GROUP_STEPS, instruction_type(p, p->outer.items, 1));
  if (p->inner.count) pad_sum(p, GROUP_DEPTH, instruction_type(p, p->inner.items, 1));
  TileSource *sources = ir_array(ir, TileSource, p->operands.count);
  int count = 0;
  bool is_typed = true;
  vec_each (product, p->inner) is_typed &= add_sources(p, product, sources, &count);
  vec_each (product, p->outer) is_typed &= add_sources(p, product, sources, &count);
  Plan warps, groups;
  if (!is_typed || !plan_kernel(p, sources, count, false, &warps)) return false;
  bool has_groups = cores->has_groups && plan_kernel(p, sources, count, true, &groups);

  Expr capability = ask_runtime(host, p, "weft_gpu_tensor_cores", "capability");
  Expr processors = ask_runtime(host, p, "weft_gpu_processors", "processors"),
       no = expr_bool(ir, false);
  Expr is_old =
      cores->warps == SUPPORT_ALL ? no : make_by(ir, OP_LT, capability, cores->warp_capability);
  Expr by_groups = has_groups ? make_by(ir, OP_EQ, capability, cores->group_capability) : no;
  Expr wanted = parts_for(&warps, processors);
  if (has_groups) wanted = make3(ir, OP_SELECT, by_groups, parts_for(&groups, processors), wanted);
  if (is_old != no) wanted = make3(ir, OP_SELECT, is_old, portable_parts(whole), wanted);
  Parts parts = allocate_parts(host, whole, wanted);

  Code code = code_scope(host), later, old = code_if_else(&code, is_old, &later);
  if (is_old != no) contract_portably(&old, whole, &parts);
  for (int i = 0; i < count; i++) open_view(&later, p, &sources[i]);
  Code others, exact = code_if_else(&later, by_groups, &others);
  if (has_groups) contract_by_groups(&exact, &groups, &parts, processors);
  contract_by_warps(&others, &warps, &parts);
  join_parts(host, whole, &parts);
  return true;
}
