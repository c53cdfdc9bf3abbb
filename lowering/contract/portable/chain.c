// A block's loop over the steps of a chain. For attention, each tile of steps goes:
//
//   scores = q * k                 to shared memory
//   top = max(top, scores)         each thread takes some steps of one row
//   weights = exp(scores - top)    to shared memory, where the scores were
//   sums = sums * exp(old top - top) + weights * v
//
// A barrier follows each line but the last, and another the copying of k.
#include "lowering/contract/portable/block.h"

#include "ir/analysis/range.h"

typedef struct Chain {
  const Block *b;
  Feeds inner, outer;
  Expr row;  // The thread's, in the tile,
  Expr step; // and the first of its `steps` there.
  int steps;
  Spot spot;                    // With that row.
  Array row_sums;               // Its share of each total, and then the top.
  Symbol *linked[MAX_PRODUCTS]; // Its inner sums.
  Symbol *scores;
  Symbol *maxima, *factors; // In shared memory: each thread's highest score, and each row's repair.
} Chain;

// ---- The inner products

static void copy_tiles(Code *code, const Block *b, const Feeds *feeds, ModeGroup lines) {
  for (int i = 0; i < feeds->count; i++)
    if (feeds->items[i].source->operand->lines == lines) fetch_tile(code, b, &feeds->items[i]);
  for (int i = 0; i < feeds->count; i++)
    if (feeds->items[i].source->operand->lines == lines)
      store_tile(code, b, &feeds->items[i], make_index(b->ir, 0));
}

static void add_all_depths(Code *code, Chain *c, const Sums *sums, Expr is_first) {
  const Block *b = c->b;
  Ir *ir = b->ir;
  Expr zero = make_index(ir, 0), side = make_index(ir, b->plan.depth), nth;
  Expr count =
      make_by(ir, OP_MAX, divide_rounding_up(ir, group_extent(b->p, GROUP_DEPTH), side), 1);
  Code body = code_loop(code, "depth", count, LOOP_SERIAL, &nth);
  Code later = code_if(&body, make2(ir, OP_LT, zero, nth));
  code_shared_barrier(&later);
  aim_feeds(&body, b, &c->inner, GROUP_DEPTH, make2(ir, OP_MUL, nth, side));
  // If one tile has the whole depth, the rows' factors stay from step to step.
  Code rows =
      code_if(&body, make2(ir, OP_OR, is_first, make2(ir, OP_LT, make_index(ir, 1), count)));
  copy_tiles(&rows, b, &c->inner, GROUP_ROWS);
  copy_tiles(&body, b, &c->inner, GROUP_STEPS);
  code_shared_barrier(&body);
  Tile factors[MAX_PRODUCTS][2];
  find_factors(ir, &c->inner, sums->count, zero, factors);
  add_products(&body, b, sums, factors, nth, NULL);
}

// From their owners to the threads that have their rows.
static void hand_over_sums(Code scope, const Chain *c, const Sums *sums) {
  Ir *ir = scope.ir;
  Tile tiles[MAX_PRODUCTS];
  finish_sums(&scope, sums);
  for (int i = 0; i < sums->count; i++)
    tiles[i] = allocate_tile(&scope, "inner", bands_tile(sums, i, sums->cells[0]), 1);
  for (int i = 0; i < sums->count; i++)
    for (int band = 0; band < sums->cells[0]; band++)
      sums->multiplier->write(&scope, sums, i, sums->open[i], band, tiles[i],
                              own_line(ir, sums, 0, band));
  code_shared_barrier(&scope);
  for (int i = 0; i < sums->count; i++) {
    const Expr *values =
        read_run(ir, tiles[i].buffer, tile_index(ir, tiles[i], c->row, c->step), c->steps);
    for (int e = 0; e < c->steps; e++) buffer_set(&scope, c->linked[i], e, values[e]);
  }
}

// ---- What lies between the products

// With matrices the exponentials take most of the time, and the weights have too few bits to show
// the error of the device's own.
static Expr weight_under(const Block *b, Expr score, Expr top) {
  Expr weight = weight_of(b->p, score, top);
  return b->plan.outer->has_matrices && weight->op == OP_EXP2
             ? make1(b->ir, OP_NATIVE_EXP2, weight->args[0])
             : weight;
}

// The thread's steps, in the nth tile.
static Link *links_of(Code *code, const Chain *c, Expr nth, bool is_full) {
  const Products *p = c->b->p;
  Ir *ir = p->ir;
  Link *links = ir_array(ir, Link, c->steps);
  Expr flat = make2(ir, OP_ADD, make_by(ir, OP_MUL, nth, c->b->plan.tile.steps), c->step);
  Spot start = spot_at(code, p, c->spot, GROUP_STEPS, flat);
  for (int e = 0; e < c->steps; e++) {
    Expr *sums = ir_array(ir, Expr, p->inner.count);
    for (int i = 0; i < p->inner.count; i++) sums[i] = buffer_get(ir, c->linked[i], e);
    links[e] = (Link){spot_in_run(code, p, start, GROUP_STEPS, flat, make_index(ir, e), c->steps),
                      sums, .is_full = is_full};
  }
  return links;
}

static void find_scores(Code *code, const Chain *c, Expr nth, bool is_full) {
  const Products *p = c->b->p;
  const Link *links = links_of(code, c, nth, is_full);
  Code phase = code_stage_phase(code, p->def->stage);
  for (int e = 0; e < c->steps; e++)
    buffer_set(&phase, c->scores, e, chained_at(&phase, p, p->score, links[e]));
}

static void share_highest_score(Code *code, const Chain *c, Expr nth) {
  Ir *ir = code->ir;
  Code edge, full = code_if_else(code, is_full_tile(ir, &c->b->work, nth), &edge);
  find_scores(&full, c, nth, true);
  find_scores(&edge, c, nth, false);
  Expr highest = buffer_get(ir, c->scores, 0);
  for (int e = 1; e < c->steps; e++)
    highest = make2(ir, OP_MAX, highest, buffer_get(ir, c->scores, e));
  write_run(code, c->maxima, c->b->thread, &highest, 1);
}

// Repairs the thread's totals, and returns the row's new top.
static Expr raise_top(Code *code, const Chain *c) {
  const Block *b = c->b;
  Ir *ir = b->ir;
  Expr *sums = array_get(ir, c->row_sums, 0), old = sums[c->row_sums.count - 1], top = old;
  for (int first = 0; first < b->plan.threads; first += b->plan.tile.rows)
    top = make2(ir, OP_MAX, top, *read_run(ir, c->maxima, make_by(ir, OP_ADD, c->row, first), 1));
  top = sums[c->row_sums.count - 1] = code_let(code, "top", top);
  Expr factor = code_let(code, "repair", weight_of(b->p, old, top));
  for (int i = 0; i < b->p->totals.count; i++) sums[i] = make2(ir, OP_MUL, sums[i], factor);
  array_set(code, c->row_sums, 0, sums);
  Code first = code_if(code, make_by(ir, OP_LT, b->thread, b->plan.tile.rows));
  write_run(&first, c->factors, c->row, &factor, 1);
  return top;
}

// Writes the chained operands' tiles, and adds to the totals.
static void find_terms(Code *code, const Chain *c, Tile (*factors)[2], Expr top, Expr nth,
                       bool is_full) {
  const Products *p = c->b->p;
  Ir *ir = p->ir;
  Link *links = links_of(code, c, nth, is_full);
  for (int e = 0; e < c->steps && top; e++)
    links[e].weight =
        code_let(code, "weight", weight_under(c->b, buffer_get(ir, c->scores, e), top));
  Code phase = code_stage_phase(code, p->def->stage);
  Expr *terms = ir_array(ir, Expr, c->steps);
  for (int i = 0; i < p->outer.count; i++) {
    for (int e = 0; e < c->steps; e++)
      terms[e] = chained_at(&phase, p, p->outer.items[i].operands[0]->value, links[e]);
    write_run(&phase, factors[i][0].buffer, tile_index(ir, factors[i][0], c->row, c->step), terms,
              c->steps);
  }
  for (int i = 0; i < p->totals.count; i++) {
    // The tile's terms are added up first, which keeps a long total accurate.
    Expr sum = chained_at(&phase, p, p->totals.items[i], links[0]);
    for (int e = 1; e < c->steps; e++)
      sum = make2(ir, OP_ADD, sum, chained_at(&phase, p, p->totals.items[i], links[e]));
    Symbol *total = c->row_sums.buffers[i];
    if (type_is_float(sum->type)) sum = make1(ir, OP_FENCE, sum);
    buffer_set(&phase, total, 0, make2(ir, OP_ADD, buffer_get(ir, total, 0), sum));
  }
}

static bool terms_depend_on_masks(const Products *p) {
  vec_each (product, p->outer)
    if (depends_on_masks(p, product->operands[0]->value)) return true;
  vec_each (total, p->totals)
    if (depends_on_masks(p, *total)) return true;
  return false;
}

// ---- The outer products

static void add_outer_products(Code code, const Chain *c, const Sums *sums, Expr nth) {
  const Block *b = c->b;
  const Products *p = b->p;
  Ir *ir = b->ir;
  Tile factors[MAX_PRODUCTS][2];
  find_factors(ir, &c->outer, sums->count, make_index(ir, 0), factors);
  for (int i = 0; i < sums->count; i++)
    factors[i][0] =
        allocate_tile(&code, "chained", factor_tile(&b->plan, &sums->products[i], 0), 1);
  Expr top = p->score ? raise_top(&code, c) : NULL;
  Code edge = code;
  if (terms_depend_on_masks(p)) {
    Code full = code_if_else(&code, is_full_tile(ir, &b->work, nth), &edge);
    find_terms(&full, c, factors, top, nth, true);
  }
  find_terms(&edge, c, factors, top, nth, false);
  code_shared_barrier(&code);
  if (top) scale_sums(&code, sums, c->factors);
  add_products(&code, b, sums, factors, nth, NULL);
}

static void add_tile(Code *code, Chain *c, const Sums *outer, Expr nth) {
  const Block *b = c->b;
  const Products *p = b->p;
  Ir *ir = b->ir;
  Expr first = make_by(ir, OP_MUL, nth, b->plan.tile.steps);
  for (int i = 0; i < p->inner.count; i++)
    c->linked[i] = allocate_registers(code, "linked", p->inner.items[i].sum->type, c->steps);
  if (p->score) c->scores = allocate_registers(code, "scores", TYPE_F32, c->steps);
  Sums inner = start_sums(code, b, true);
  aim_feeds(code, b, &c->inner, GROUP_STEPS, first);
  aim_feeds(code, b, &c->outer, GROUP_STEPS, first);
  for (int i = 0; i < c->outer.count; i++) fetch_tile(code, b, &c->outer.items[i]);
  add_all_depths(code, c, &inner, make2(ir, OP_EQ, nth, b->work.begin));
  // Only after that loop's barrier has every thread finished with the last tile of steps.
  for (int i = 0; i < c->outer.count; i++)
    store_tile(code, b, &c->outer.items[i], make_index(ir, 0));
  hand_over_sums(*code, c, &inner);
  if (p->score) share_highest_score(code, c, nth);
  code_shared_barrier(code);
  add_outer_products(*code, c, outer, nth);
}

static void add_all_steps(Code scope, Chain *c, const Sums *sums) {
  const Block *b = c->b;
  const Products *p = b->p;
  Ir *ir = b->ir;
  c->inner = list_feeds(&b->plan, p->inner.items, p->inner.count);
  c->outer = list_feeds(&b->plan, p->outer.items, p->outer.count);
  allocate_feeds(&scope, b, &c->inner);
  allocate_feeds(&scope, b, &c->outer);
  if (p->score) {
    c->maxima = allocate_shared(&scope, "maxima", TYPE_F32, b->plan.threads);
    c->factors = allocate_shared(&scope, "repairs", TYPE_F32, b->plan.tile.rows);
  }
  aim_feeds(&scope, b, &c->inner, GROUP_ROWS, b->work.first_row);
  aim_feeds(&scope, b, &c->outer, GROUP_COLUMNS, b->work.first_column);
  Expr round;
  Code body =
      code_loop(&scope, "tile", make2(ir, OP_SUB, b->work.end, b->work.begin), LOOP_SERIAL, &round);
  add_tile(&body, c, sums, make2(ir, OP_ADD, b->work.begin, round));
  code_shared_barrier(&scope);
}

void compute_chain(Code *code, const Block *b) {
  const Products *p = b->p;
  Ir *ir = b->ir;
  int rows = b->plan.tile.rows, count = p->accumulators.count - p->outer.count;
  Chain c = {b, .row = make_by(ir, OP_MOD, b->thread, rows),
             .steps = b->plan.tile.steps * rows / b->plan.threads};
  c.step = make_by(ir, OP_MUL, make_by(ir, OP_DIV, b->thread, rows), c.steps);
  c.spot = spot_at(code, p, b->work.spot, GROUP_ROWS, make2(ir, OP_ADD, b->work.first_row, c.row));
  const Expr *first = first_sums(p) + p->outer.count;
  c.row_sums = code_variables(code, "row", first, count, 1);
  Sums sums = start_sums(code, b, false);
  add_all_steps(*code, &c, &sums);

  RowSums shared = {0};
  for (int i = 0; i < count; i++)
    shared.shares[i] = allocate_shared(code, "shares", first[i]->type, b->plan.threads);
  for (int i = 0; i < count; i++)
    write_run(code, shared.shares[i], b->thread, array_get(ir, c.row_sums, 0) + i, 1);
  store_block(code, b, &sums, &shared);
}
