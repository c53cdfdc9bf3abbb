// Chooses which sums of products become a `contract`, and what is computed in its tiles.
//
// The host is the furthest reader that can take the product's results from registers. What lies
// between the two is inlined, and so are operands that are cheaper to compute than to store.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/contraction.h"
#include "ir/schedule/followers.h"

enum {
  MOST_CLIMBED = 12, // Readers that are tried as the host.
  MOST_ATTEMPTS = 16,
  MOST_STACKED = 6, // Long sums, each of the last, with nothing stored between them.
  // A tile is worth matrix instructions if both its sides and its sum are this long,
  LEAST_SIDE = 16,
  LONG_SUM = 256, // or if it is at least 2 by WIDE_SIDE, and streams through a sum this long.
  WIDE_SIDE = 64,
  LEAST_WORK = 1 << 18,
  // A CPU packs its operands, which takes more rows to repay, and vectors of steps to be quick.
  LEAST_PACKED_SIDE = 8,
  LEAST_PACKED_RUN = 8,
  LEAST_WINDOW_SIDE = 128,      // To repay copying windows that dot products could read in place.
  LEAST_F32_WORK = 1 << 28,     // Less of f32 stays in the caches without being packed.
  MOST_STORED_POINTS = 1 << 27, // Of a host that is stored only to be one.
  MOST_CHAINED_COLUMNS = 256,   // More would compute the inner products again for each tile.
  MOST_USES = 512,              // Of each point of a function that is inlined into an operand.
};

typedef Vec(const Node *) NodeList;

typedef struct Chooser {
  const Graph *graph;
  Rules *rules;
  Map nodes, readers; // By Func.
  Map stored, taken;  // The functions that are not inline, and those already in a contraction.
} Chooser;

typedef struct Choice {
  const StageNode *host;
  const Func *product; // The one that it is for, unless the schedule has chosen the host.
  Contraction contraction;
  Map stored;
  FuncList roots, inlined; // What it adds to the rules.
} Choice;

static const Node *node_of(const Chooser *c, const Func *f) { return map_get(&c->nodes, f); }

static NodeList readers_of(const Chooser *c, const Func *f) {
  const NodeList *list = map_get(&c->readers, f);
  return list ? *list : (NodeList){0};
}

static void find_readers(Chooser *c) {
  Ir *ir = c->graph->ir;
  vec_each (node, c->graph->nodes) {
    Func *func = (*node)->func;
    if ((*node)->copy_for) continue;
    ir_put(ir, &c->nodes, func, *node);
    ir_put(ir, &c->readers, func, ir_new(ir, NodeList));
    if (!(rule_for(ir, c->rules, func)->allowed & 1U << PLACE_INLINE))
      ir_put(ir, &c->stored, func, func);
    vec_each (stage, (*node)->stages) {
      vec_each (read, stage->reads) {
        NodeList *list = read->node->func == func ? NULL : map_get(&c->readers, read->node->func);
        if (list && (!list->count || vec_last(*list) != *node)) ir_push(ir, list, *node);
      }
    }
  }
}

static bool has_func(FuncList list, const Func *f) {
  vec_each (item, list)
    if (*item == f) return true;
  return false;
}

// ---- Sizes

static const Stage *nested_sum(const Chooser *c, const Stage *stage) {
  Factors factors;
  Expansion expansion = {c->graph->ir, &c->stored};
  return product_factors(&expansion, stage, &factors) ? factors.nested : NULL;
}

static double steps_of(const Chooser *c, const Stage *stage) {
  const StageNode *node = &node_of(c, stage->func)->stages.items[stage->index];
  const Stage *nested = nested_sum(c, stage);
  return box_volume(node->box, first_axes(node->axes) & ~first_axes(stage->func->dimensions)) *
         (nested ? steps_of(c, nested) : 1);
}

static double points_in(const Chooser *c, const Choice *choice, ModeGroup group) {
  const Contraction *found = &choice->contraction;
  Estimator e = {c->graph->ir, c->graph->pipeline, &c->rules->guesses};
  double points = 1;
  for (int d = 0; d < choice->host->node->dimensions; d++) {
    double extent = stage_extent(choice->host, d);
    double inner = found->divisors[d]
                       ? least(most(estimate_span(&e, found->divisors[d]).hi, 1), extent)
                       : extent;
    points *= (found->groups[d] == group ? inner : 1) * (group == GROUP_BATCH ? extent / inner : 1);
  }
  return points;
}

static double lead_steps(const Chooser *c, const Contraction *found) {
  bool is_ragged = found->bounding && found->lead->over.items->end->has & HAS_CALL;
  return is_ragged ? span_extent(node_of(c, found->bounding)->region[found->bounding_dimension])
                   : steps_of(c, found->lead);
}

static double work_of(const Chooser *c, const Choice *choice) {
  return box_volume(choice->host->box, first_axes(choice->host->node->dimensions)) *
         lead_steps(c, &choice->contraction);
}

static double longest_range(const Chooser *c, const Stage *stage) {
  const StageNode *node = &node_of(c, stage->func)->stages.items[stage->index];
  const Stage *nested = nested_sum(c, stage);
  double longest = nested ? longest_range(c, nested) : 1;
  for (int axis = stage->func->dimensions; axis < node->axes; axis++)
    longest = most(longest, box_volume(node->box, AXIS(axis)));
  return longest;
}

// Whether the search's loops would have the best instruction that the CPU has for these bytes.
static bool loops_have_best_instruction(const Device *device, const Type *types) {
  if ((device->cpu_matrices.square_factors | device->cpu_matrices.tile_factors) & FACTORS_BYTES)
    return false;
  return device_dot_product(device, MAX_DOT_TERMS, types[0], types[1]);
}

static bool packing_pays(const Chooser *c, const Choice *choice, double side) {
  const Contraction *found = &choice->contraction;
  double run = longest_range(c, found->lead), steps = steps_of(c, found->lead);
  if (side < LEAST_PACKED_SIDE || run < LEAST_PACKED_RUN) return false;
  if (run < steps && side < LEAST_WINDOW_SIDE &&
      loops_have_best_instruction(target_device(c->graph->target), found->types))
    return false;
  return found->types[0].bits < 32 || found->types[1].bits < 32 ||
         (side >= LEAST_SIDE && steps >= LONG_SUM && work_of(c, choice) >= LEAST_F32_WORK);
}

// Whether the device has instructions for it, and it is large enough for the model to be asked.
static bool may_pay(const Chooser *c, const Choice *choice) {
  const Contraction *found = &choice->contraction;
  double rows = points_in(c, choice, GROUP_ROWS), columns = points_in(c, choice, GROUP_COLUMNS);
  return !found->is_chain && work_of(c, choice) >= LEAST_WORK &&
         lead_steps(c, found) >= LEAST_SIDE && least(rows, columns) >= LEAST_PACKED_SIDE &&
         most(rows, columns) >= LEAST_SIDE &&
         device_contracts(target_device(c->graph->target), type_equal(found->types[0], TYPE_F32)
                                                               ? found->types[0]
                                                               : found->types[1]);
}

static bool pays(const Chooser *c, const Choice *choice) {
  const Contraction *found = &choice->contraction;
  const Device *device = target_device(c->graph->target);
  double rows = points_in(c, choice, GROUP_ROWS), columns = points_in(c, choice, GROUP_COLUMNS);
  double steps = lead_steps(c, found);
  if (work_of(c, choice) < LEAST_WORK || steps < LEAST_SIDE) return false;
  // A chain gains by keeping its inner products out of memory, whatever multiplies them.
  if (found->is_chain) return device->fuses_chains && columns >= LEAST_SIDE;
  if (!device_contracts(device,
                        type_equal(found->types[0], TYPE_F32) ? found->types[0] : found->types[1]))
    return false;
  if (!device->is_gpu && !packing_pays(c, choice, least(rows, columns))) return false;
  return least(rows, columns) >= LEAST_SIDE ||
         (least(rows, columns) >= 2 && most(rows, columns) >= WIDE_SIDE && steps >= LONG_SUM);
}

// ---- What joins the tiles

// The members, and the functions through which they are read.
static FuncList fused_funcs(const Chooser *c, const Choice *choice) {
  Ir *ir = c->graph->ir;
  FuncList fused = {0};
  vec_each (member, choice->contraction.members)
    if (member->stage != choice->host->ir_stage) ir_push(ir, &fused, member->stage->func);
  for (int i = 0; i < fused.count; i++) {
    NodeList readers = readers_of(c, fused.items[i]);
    vec_each (reader, readers)
      if (has_func(choice->contraction.written_out, (*reader)->func) &&
          !has_func(fused, (*reader)->func))
        ir_push(ir, &fused, (*reader)->func);
  }
  return fused;
}

// One that something else reads too, and so would be computed twice. Readers come first.
static const Func *shared_func(const Chooser *c, const Choice *choice, FuncList fused) {
  const Func *shared = NULL;
  vec_each (f, fused) {
    NodeList readers = readers_of(c, *f);
    vec_each (reader, readers) {
      bool is_inside = has_func(fused, (*reader)->func) || *reader == choice->host->node;
      vec_each (follower, choice->contraction.followers)
        is_inside |= follower->func == (*reader)->func;
      if (!is_inside && (!shared || node_of(c, *f)->order > node_of(c, shared)->order)) shared = *f;
    }
  }
  return shared;
}

// Whether it only moves another function's values about, or pads them.
static bool only_copies(Expr e) {
  if (e->op == OP_SELECT)
    return !(e->args[0]->has & HAS_CALL) && only_copies(e->args[1]) && expr_is_const(e->args[2]);
  return e->op == OP_CALL ||
         (e->op == OP_CAST && e->type.bits > e->args[0]->type.bits && only_copies(e->args[0]));
}

// Such a function had better be stored than its reduction, which is often wider.
static bool holds_reduction(const Node *node) {
  vec_each (read, node->stages.items->reads)
    if (read->node->func->kind == FUNC_REDUCTION) return true;
  return false;
}

static bool reads_product(const Chooser *c, const Choice *choice, const Func *f, int depth) {
  if (f == choice->product) return true;
  if (!depth || !has_func(choice->contraction.written_out, f)) return false;
  vec_each (read, node_of(c, f)->stages.items->reads)
    if (node_of(c, read->node->func)->order >= node_of(c, choice->product)->order &&
        reads_product(c, choice, read->node->func, depth - 1))
      return true;
  return false;
}

// The furthest function that just finishes the obstacle's points, and so can take it as a member.
static const Func *last_pointwise_reader(const Chooser *c, const Choice *choice, const Func *f) {
  for (NodeList readers; (readers = readers_of(c, f)).count == 1; f = readers.items[0]->func) {
    const Node *reader = readers.items[0];
    bool is_pointwise = has_func(choice->contraction.written_out, reader->func) &&
                        node_points(reader) == node_points(node_of(c, f)) &&
                        rule_for(c->graph->ir, c->rules, reader->func)->allowed & 1U << PLACE_ROOT;
    // It must not take the product beside the obstacle out of the tile.
    vec_each (read, reader->stages.items->reads)
      is_pointwise &= !reads_product(c, choice, read->node->func, MOST_CLIMBED);
    if (!is_pointwise) break;
  }
  return f;
}

static void keep_at_root(const Chooser *c, Choice *choice, const Func *f) {
  Func *own = node_of(c, f)->func;
  ir_put(c->graph->ir, &choice->stored, f, f);
  ir_push(c->graph->ir, &choice->roots, own);
}

// The search would count a function in an operand as if every multiplication computed it again.
static void place_operands(const Chooser *c, Choice *choice, const StageNode *reader, double work) {
  Ir *ir = c->graph->ir;
  vec_each (read, reader->reads) {
    Func *f = read->node->func;
    if (f == reader->node->func || map_get(&choice->stored, f) || has_func(choice->inlined, f))
      continue;
    const Node *node = node_of(c, f);
    double uses = work / node_points(node);
    bool is_cheap = has_func(choice->contraction.through, f) ||
                    (func_is_expression(f) && !holds_reduction(node) &&
                     (only_copies(f->stages.items[0]->values.items[0]) || uses < 2 ||
                      (uses <= MOST_USES && readers_of(c, f).count == 1)));
    if (!is_cheap && rule_for(ir, c->rules, f)->allowed & 1U << PLACE_ROOT) {
      keep_at_root(c, choice, f);
      continue;
    }
    ir_push(ir, &choice->inlined, f);
    vec_each (stage, node->stages)
      place_operands(c, choice, stage, most(work, box_volume(stage->box, first_axes(stage->axes))));
  }
}

// Under a maximum, the inner products would take several passes over memory.
static const Func *wide_chain(const Chooser *c, const Choice *choice) {
  int most = MOST_CHAINED_COLUMNS * (choice->contraction.exponent_scale != 0 ? 4 : 1);
  vec_each (member, choice->contraction.members)
    if (member->kind == MEMBER_INNER &&
        (!pays(c, choice) || points_in(c, choice, GROUP_COLUMNS) > most))
      return member->stage->func;
  return NULL;
}

// Whether it has a long sum that is neither stored nor a member, which each point would compute
// alone.
static bool has_own_sum(const Chooser *c, const Choice *choice, const Node *node, Map *seen) {
  vec_each (read, node->stages.items->reads) {
    const Node *source = read->node;
    if (map_get(seen, source) || map_get(&choice->stored, source->func) || !source->stages.count ||
        contraction_member(&choice->contraction, source->func))
      continue;
    ir_put(c->graph->ir, seen, source, source);
    if ((vec_last(source->stages).ordered && !source->is_short) ||
        has_own_sum(c, choice, source, seen))
      return true;
  }
  return false;
}

// Outputs that read the same sums, such as attention's normaliser, are stored from the same tiles.
static void add_followers(const Chooser *c, Choice *choice) {
  Ir *ir = c->graph->ir;
  const Node *host = choice->host->node;
  vec_each (entry, c->graph->nodes) {
    const Node *node = *entry;
    bool is_free = choice->product && node->func->kind == FUNC_OUTPUT && !node->copy_for &&
                   node != host && !node->rule.is_written && !node->rule.needs_host &&
                   !map_get(&c->taken, node->func) && node_points(node) <= node_points(host) &&
                   !has_own_sum(c, choice, node, &(Map){0});
    if (is_free || (!node->copy_for && leader_of(node->func) == host->func))
      why_no_follower(ir, c->graph->pipeline, choice->host->ir_stage, &choice->stored, node->func,
                      &choice->contraction);
  }
}

// Stores whatever stands in the way, until the host is a contraction. `product` must stay a member,
// unless it is null.
static bool try_host(const Chooser *c, const StageNode *host, const Func *product, Choice *choice) {
  Ir *ir = c->graph->ir;
  Contraction *found = &choice->contraction;
  *choice = (Choice){host, product, .stored = map_copy(&ir->arena, &c->stored)};
  ir_put(ir, &choice->stored, host->node->func, host);
  for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const char *why = why_no_contraction(ir, host->ir_stage, &choice->stored, found);
    const ContractionMember *member = product ? contraction_member(found, product) : NULL;
    if (product && (!member || member->kind != MEMBER_OUTER)) return false;
    if (!why) add_followers(c, choice);
    choice->inlined = why ? (FuncList){0} : fused_funcs(c, choice);
    const Func *obstacle =
        why || !product ? found->obstacle : shared_func(c, choice, choice->inlined);
    if (!why && !obstacle && product) obstacle = wide_chain(c, choice);
    if (!why && !obstacle) break;
    // If the schedule keeps it inline, a chain can still give up its inner products.
    if (obstacle && !(rule_for(ir, c->rules, obstacle)->allowed & 1U << PLACE_ROOT))
      vec_each (inner, found->members)
        if (inner->kind == MEMBER_INNER) obstacle = inner->stage->func;
    if (!obstacle || obstacle == product || obstacle == host->node->func ||
        !(rule_for(ir, c->rules, obstacle)->allowed & 1U << PLACE_ROOT) ||
        attempt == MOST_ATTEMPTS - 1)
      return false;
    keep_at_root(c, choice, product ? last_pointwise_reader(c, choice, obstacle) : obstacle);
  }
  vec_each (member, found->members) {
    const StageNode *stage = &node_of(c, member->stage->func)->stages.items[member->stage->index];
    if (member->stage->func != product && map_get(&c->taken, member->stage->func)) return false;
    if (member->kind == MEMBER_OUTER || member->kind == MEMBER_INNER)
      place_operands(c, choice, stage, box_volume(stage->box, first_axes(stage->axes)));
  }
  int followers = found->followers.count;
  if (why_no_contraction(ir, host->ir_stage, &choice->stored, found)) return false;
  add_followers(c, choice);
  return found->followers.count == followers;
}

static void commit(Chooser *c, const Choice *choice) {
  Ir *ir = c->graph->ir;
  Stage *host = choice->host->ir_stage;
  if (host->nest.method != METHOD_CONTRACT) {
    ScheduleBuilder builder = {
        c->graph, host,
        choice->contraction.is_chain
            ? "One product feeds another within a tile, and never reaches memory."
            : "Computed in tiles, as products of matrices."};
    builder_apply(&builder, (Directive){DIRECTIVE_CONTRACT});
  }
  const Contraction *found = &choice->contraction;
  int products = 0;
  vec_each (member, found->members)
    products += member->kind == MEMBER_OUTER || member->kind == MEMBER_INNER;
  keep_fold(ir, c->rules, host);
  keep_given(
      ir, c->rules, host,
      (Given){GIVEN_PRODUCTS,
              .products = {points_in(c, choice, GROUP_ROWS), points_in(c, choice, GROUP_COLUMNS),
                           lead_steps(c, found) * most(products, 1),
                           points_in(c, choice, GROUP_BATCH),
                           found->types[found->types[1].bits > found->types[0].bits]}});
  c->stored = choice->stored;
  ir_put(ir, &c->taken, host->func, host);
  vec_each (follower, choice->contraction.followers) {
    Stage *stage = follower->func->stages.items[0];
    ScheduleBuilder builder = {c->graph, stage, "It reads the same sums."};
    if (!leader_of(stage->func))
      builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_WITH, .other = host});
    keep_given(ir, c->rules, stage,
               (Given){GIVEN_PRODUCTS, .is_fused = true, .products.factor = TYPE_F32});
    ir_put(ir, &c->taken, stage->func, host);
  }
  // A follower can read nothing that is computed after the host.
  vec_each (f, choice->contraction.written_out)
    if (choice->contraction.followers.count && node_of(c, *f)->order > choice->host->node->order)
      rule_for(ir, c->rules, *f)->allowed = 1U << PLACE_INLINE;
  vec_each (f, choice->roots) rule_for(ir, c->rules, *f)->allowed = 1U << PLACE_ROOT;
  vec_each (f, choice->inlined) {
    rule_for(ir, c->rules, *f)->allowed = 1U << PLACE_INLINE;
    ir_put(ir, &c->taken, *f, host);
    vec_each (stage, (*f)->stages) ir_put(ir, &c->rules->scheduled, *stage, *stage);
  }
}

// ---- Hosts

static bool may_host(const Chooser *c, const StageNode *stage) {
  const Func *f = stage->node->func;
  const Rule *rule = rule_for(c->graph->ir, c->rules, f);
  return !stage->is_scheduled && rule->allowed & 1U << PLACE_ROOT && !rule->follows.kind &&
         !rule->needs_host && !map_get(&c->taken, f) && !f->reads_owner &&
         !map_get(&c->rules->unbounded, f);
}

static bool computes_twice(const Choice *choice, const Node *product) {
  int calls = contraction_member(&choice->contraction, product->func)->calls;
  return calls * node_points(choice->host->node) > 1.25 * node_points(product);
}

static double largest_argument(const Graph *graph) {
  double largest = 0;
  vec_each (node, graph->nodes)
    if ((*node)->func->shape) largest = most(largest, node_points(*node));
  return largest;
}

// The search could have kept it in the tiles of the reduction that reads it.
static bool would_fill_memory(const Chooser *c, const Node *host) {
  return !map_get(&c->stored, host->func) &&
         node_points(host) > most(4 * largest_argument(c->graph), MOST_STORED_POINTS);
}

// An output that reads nothing else can be stored from the tiles of any other reader.
static const Node *main_reader(NodeList readers) {
  int i = readers.count - 1;
  while (i > 0 && readers.items[i]->func->kind == FUNC_OUTPUT &&
         readers.items[i]->stages.items->reads.count == 1)
    i--;
  return readers.items[i];
}

// The stage that reads the function, if its main reader could hold it as a member.
static const StageNode *next_host(const Chooser *c, const Func *f) {
  NodeList readers = readers_of(c, f);
  if (!readers.count || map_get(&c->stored, f)) return NULL;
  const StageNode *found = NULL;
  vec_each (stage, main_reader(readers)->stages) {
    vec_each (read, stage->reads) {
      if (read->node->func != f || found == stage) continue;
      if (found || stage->ir_stage->over.count) return NULL;
      found = stage;
    }
  }
  return found;
}

static void choose_host(Chooser *c, const StageNode *product) {
  Choice best = {0}, next;
  const StageNode *host = product;
  for (int climbed = 0; climbed < MOST_CLIMBED && host; climbed++) {
    if (may_host(c, host) && try_host(c, host, product->node->func, &next) &&
        (pays(c, &next) || (may_pay(c, &next) && !(best.host && pays(c, &best)))) &&
        !computes_twice(&next, product->node) && !would_fill_memory(c, host->node) &&
        next.contraction.is_chain >= best.contraction.is_chain)
      best = next;
    host = host == product || func_is_expression(host->node->func) ? next_host(c, host->node->func)
                                                                   : NULL;
  }
  if (!best.host) return;
  // The model has no count for what a chain saves.
  if (best.contraction.is_chain ||
      takes_strategy(c->graph, product->ir_stage, "contract", pays(c, &best)))
    commit(c, &best);
}

// A few taps of one function, with weights that will be constants.
static bool is_stencil(const StageNode *stage) {
  int sources = 0;
  vec_each (read, stage->reads) sources += read->node != stage->node && !read->node->is_formula;
  return stage->node->is_short && sources == 1;
}

// Without instructions for its factors only a chain gains, and a convolution is none.
static bool may_gain(const Graph *graph, const StageNode *stage, const Factors *factors) {
  Type type = factors->values[!type_equal(factors->values[0]->type, TYPE_F32)]->type;
  return device_contracts(target_device(graph->target), type) || stage->ir_stage->over.count == 1;
}

// Trying a host writes out all that it reads and that is not stored. So that this stays short in a
// deep network, stores a layer now and then, of those that no schedule would gain by inlining.
static bool store_deep_layers(Chooser *c) {
  Ir *ir = c->graph->ir;
  int *stacked = ir_array(ir, int, c->graph->nodes.count);
  double largest = largest_argument(c->graph);
  bool has_stored = false;
  vec_each (entry, c->graph->nodes) {
    const Node *node = *entry;
    int *own = &stacked[node->order];
    vec_each (stage, node->stages) {
      vec_each (read, stage->reads)
        if (stacked[read->node->order] > *own) *own = stacked[read->node->order];
    }
    if (node->copy_for || !node->stages.count) continue;
    *own += vec_last(node->stages).ordered && !node->is_short;
    Rule *rule = rule_for(ir, c->rules, node->func);
    if (*own >= MOST_STACKED && !node->is_pointwise && node->func->kind == FUNC_PLAIN &&
        rule->allowed & 1U << PLACE_ROOT && node_points(node) <= largest) {
      rule->allowed = 1U << PLACE_ROOT;
      ir_put(ir, &c->stored, node->func, node->func);
      has_stored = true;
    }
    if (map_get(&c->stored, node->func)) *own = 0;
  }
  return has_stored;
}

bool choose_contractions(const Graph *graph, Rules *rules) {
  Ir *ir = graph->ir;
  Chooser c = {graph, rules};
  find_readers(&c);
  for (int i = 0; i < graph->nodes.count; i++) {
    vec_each (stage, graph->nodes.items[i]->stages) {
      Choice written;
      if (stage->ir_stage && stage->ir_stage->nest.method == METHOD_CONTRACT &&
          try_host(&c, stage, NULL, &written))
        commit(&c, &written);
    }
  }
  bool has_stored = store_deep_layers(&c);
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    vec_each (stage, graph->nodes.items[i]->stages) {
      Factors factors;
      if (stage->ir_stage && !stage->is_scheduled && !map_get(&c.taken, stage->node->func) &&
          product_factors(&(Expansion){ir, &c.stored}, stage->ir_stage, &factors) &&
          (factors.nested || !is_stencil(stage)) && may_gain(graph, stage, &factors))
        choose_host(&c, stage);
    }
  }
  return has_stored || c.taken.count;
}
