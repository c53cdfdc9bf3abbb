// One tile of a wavefront on a GPU. Neighbouring threads work on different rows, so their accesses
// to global memory would not coalesce, and each step would wait for one. So the tile is staged:
//
//   all threads:  copy the halo to shared memory, and compute the operands there
//   for step { gpu_thread row { update the cell at column `step - row` }  barrier }
//   all threads:  copy the tile back
//
// An operand is a largest part of the update that reads memory but not the function itself. What
// does not fit in shared memory is read where it is.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/bounds/exact.h"
#include "lowering/nest/prelude.h"
#include "lowering/nest/wavefronts.h"

enum {
  COPY_THREADS = 256,
  MAX_UNROLLED_ROUNDS = 16,
  MAX_UNROLLED_NODES = 128, // Of an operand.
  BANKS = 32,
  BANK_BYTES = 4,
  ALIGNMENT = 16, // What a buffer may be padded to, in bytes.
};

// A place in the tile or its halo: a skewed column and a row, counted from the tile's corner.
typedef struct Cell {
  Expr at[2];
} Cell;

// Inclusive ranges of cells.
typedef struct Area {
  Range along[2];
} Area;

// A buffer in shared memory, with an element for each cell of an area.
typedef struct Staged {
  Symbol *buffer;
  Area area;
  int64_t pitch;
  int element;  // Of the function,
  Expr operand; // unless this is set.
} Staged;

typedef struct Block {
  Ir *ir;
  Wavefront *w;
  const Definition *def;
  Area tile;
  Vec(Staged) elements, operands; // All of the function's elements, or none.
  int64_t room;                   // Bytes of shared memory that are left.
  int threads;
  Expr thread; // While a copy is built: the variable of its thread loop.
} Block;

static int64_t length_of(Range r) { return r.hi - r.lo + 1; }

// ---- Cells

// Counted from the tile's corner. This stays small, so comparing it cannot overflow.
static Expr local_step(const Block *b, Cell cell, int side) {
  if (side == ROWS) return cell.at[ROWS];
  return make2(b->ir, OP_SUB, cell.at[COLUMNS],
               make_by(b->ir, OP_MUL, cell.at[ROWS], b->w->recurrence.skew));
}

// The local steps that are in a variable's range.
static Interval local_range(const Block *b, int side) {
  const Wavefront *w = b->w;
  Expr last = make_by(b->ir, OP_SUB, make2(b->ir, OP_SUB, w->steps[side], w->corner[side]), 1);
  bool may_start_outside = side == COLUMNS && w->recurrence.skew;
  return (Interval){
      may_start_outside ? make1(b->ir, OP_NEG, w->corner[side]) : make_index(b->ir, 0), last};
}

static Expr is_within(Ir *ir, Expr x, Interval range) {
  return make2(ir, OP_AND, make2(ir, OP_LE, range.lo, x), make2(ir, OP_LE, x, range.hi));
}

static Expr is_iteration(const Block *b, Cell cell) {
  return make2(b->ir, OP_AND, is_within(b->ir, local_step(b, cell, ROWS), local_range(b, ROWS)),
               is_within(b->ir, local_step(b, cell, COLUMNS), local_range(b, COLUMNS)));
}

// With `clamps`, a cell that is not an iteration stands for one that is.
static Point point_at(const Block *b, Cell cell, bool clamps) {
  const Wavefront *w = b->w;
  Point point = point_new(b->ir);
  for (int d = 0; d < b->def->unit->func->dimensions; d++)
    if (stage_is_pure(b->def->stage, d))
      point_set(&point, b->def->unit->coordinates[d], w->version.computed.dims[d].lo);
  for (int side = COLUMNS; side <= ROWS; side++) {
    Expr step = local_step(b, cell, side);
    Interval range = local_range(b, side);
    if (clamps) step = make2(b->ir, OP_MIN, make2(b->ir, OP_MAX, step, range.lo), range.hi);
    point_set(&point, b->def->over.items[side].var,
              variable_at(w, side, make2(b->ir, OP_ADD, w->corner[side], step)));
  }
  return point;
}

// The index that the update would write at the cell. The Definition's own may have been simplified
// for its ranges and its `where`, and a halo is outside those. So this counts from the first step.
static Expr index_at(const Block *b, Cell cell, int d) {
  Ir *ir = b->ir;
  const Wavefront *w = b->w;
  if (stage_is_pure(b->def->stage, d)) return w->version.computed.dims[d].lo;
  Expr index = exact_index(w->program, b->def->stage->left[d]);
  for (int side = COLUMNS; side <= ROWS; side++) {
    if (w->recurrence.dimension[side] != d) continue;
    Expr step = make2(ir, OP_ADD, w->corner[side], local_step(b, cell, side));
    index = substitute_var(ir, index, b->def->over.items[side].var,
                           variable_at(w, side, make_index(ir, 0)));
    index = make2(ir, OP_ADD, index, make_by(ir, OP_MUL, step, w->recurrence.direction[side]));
  }
  return index;
}

static Expr shared_index(const Block *b, const Staged *s, Cell cell) {
  Expr row = make_by(b->ir, OP_SUB, cell.at[ROWS], s->area.along[ROWS].lo);
  Expr column = make_by(b->ir, OP_SUB, cell.at[COLUMNS], s->area.along[COLUMNS].lo);
  return make2(b->ir, OP_ADD, make_by(b->ir, OP_MUL, row, s->pitch), column);
}

static Expr shared_load(const Block *b, const Staged *s, Cell cell) {
  return expr_load(b->ir, s->buffer->element, s->buffer, shared_index(b, s, cell),
                   expr_bool(b->ir, true));
}

static Stmt *store_to(const Block *b, Symbol *buffer, Expr index, Expr value) {
  Stmt *s = stmt_store(b->ir, buffer, index, value);
  s->stage = b->def->stage;
  return s;
}

// ---- What is staged

// The most threads of a subgroup that would use one bank in a step.
static int bank_conflicts(const Block *b, int64_t pitch, int bytes) {
  const TileSide *sides = b->w->tiling.sides;
  int64_t stride = (sides[ROWS].unrolled * pitch - sides[COLUMNS].unrolled) * bytes;
  int users[BANKS] = {0}, most = 0;
  for (int lane = 0; lane < BANKS; lane++)
    most = (int)max64(most, ++users[lane * stride / BANK_BYTES % BANKS]);
  return most;
}

// Takes room for it, even if there is too little.
static Staged stage_area(Block *b, const char *suffix, Type type, Area area) {
  Func *f = scratch_func(b->ir, b->def->unit->func, suffix);
  // Unlike the scratch of a long sum, it is no use outside shared memory.
  f->kind = FUNC_PLAIN;
  f->placement.memory = MEMORY_SHARED;
  int64_t width = length_of(area.along[COLUMNS]);
  Staged s = {symbol_buffer(b->ir, f->name, type, MEMORY_SHARED), area, width};
  s.buffer->func = f;
  s.buffer->level = b->w->depth;
  int bytes = type_bytes(type);
  for (int64_t pitch = width; pitch < width + 2 * BANK_BYTES; pitch++)
    if (bank_conflicts(b, pitch, bytes) < bank_conflicts(b, s.pitch, bytes)) s.pitch = pitch;
  b->room -= s.pitch * length_of(area.along[ROWS]) * bytes + ALIGNMENT;
  return s;
}

static void stage_function(Block *b) {
  const Func *f = b->def->unit->func;
  Area with_halo;
  for (int side = COLUMNS; side <= ROWS; side++)
    with_halo.along[side] = range_add(b->tile.along[side], b->w->recurrence.reach[side]);
  int64_t room = b->room;
  for (int i = 0; i < f->types.count; i++) {
    const char *suffix = f->types.count > 1 ? ir_format(b->ir, "tile.%d", i) : "tile";
    ir_push(b->ir, &b->elements, stage_area(b, suffix, f->types.items[i], with_halo));
    vec_last(b->elements).element = i;
  }
  if (b->room >= 0) return;
  b->elements.count = 0;
  b->room = room;
}

static bool is_local_loop(Expr e) {
  return e->op == OP_CALL && e->func->stages.count &&
         e->func->placement.compute.kind == LEVEL_INLINE;
}

// The nodes that must wait for their step: they read the function, or may fail or have an effect.
static Map find_ordered(const Block *b, ExprList roots) {
  Map seen = {0}, ordered = {0};
  ExprList nodes = {0};
  vec_each (root, roots) expr_collect(b->ir, *root, 0, &seen, &nodes);
  vec_each (node, nodes) {
    Expr e = *node;
    bool waits = e->has & (HAS_CHECK | HAS_INSIDE) || e->op == OP_EXTERN ||
                 (e->op == OP_CALL && (e->func == b->def->unit->func || e->func->reads_owner)) ||
                 (is_local_loop(e) && b->w->program->has_checked_reads);
    for (int i = 0; i < e->count; i++) waits |= map_get(&ordered, e->args[i]) != NULL;
    if (waits) ir_put(b->ir, &ordered, e, e);
  }
  return ordered;
}

static bool uses_side(const Block *b, Expr e, int side) {
  return expr_uses(b->ir, e, b->def->over.items[side].var);
}

static void stage_operands_in(Block *b, Expr e, const Map *ordered, Map *seen) {
  if (!(e->has & HAS_CALL) || map_get(seen, e)) return;
  ir_put(b->ir, seen, e, e);
  bool widens = e->op == OP_CAST && !type_is_index(e->args[0]->type) &&
                type_bytes(e->args[0]->type) <= type_bytes(e->type);
  if (map_get(ordered, e) || type_is_index(e->type) || widens) {
    for (int i = 0; i < e->count; i++) stage_operands_in(b, e->args[i], ordered, seen);
    return;
  }
  if (!uses_side(b, e, COLUMNS) && !uses_side(b, e, ROWS)) return;
  int64_t room = b->room;
  Staged s = stage_area(b, ir_format(b->ir, "operand%d", b->operands.count), e->type, b->tile);
  s.operand = e;
  if (b->room >= 0)
    ir_push(b->ir, &b->operands, s);
  else
    b->room = room;
}

static void stage_operands(Block *b) {
  ExprList roots = {0};
  ir_push(b->ir, &roots, b->def->where);
  vec_each (value, b->def->values) ir_push(b->ir, &roots, *value);
  Map ordered = find_ordered(b, roots), seen = {0};
  vec_each (root, roots) stage_operands_in(b, *root, &ordered, &seen);
}

// ---- Copies

// Returns what moves one cell's value. Loads that can go first are appended to `loads`.
typedef Stmt *CellCopy(const Block *b, const Staged *s, Cell cell, Stmt *loads);

// A cell outside the storage gets the nearest value, which nothing reads.
static Stmt *load_element(const Block *b, const Staged *s, Cell cell, Stmt *loads) {
  const Unit *unit = b->def->unit;
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < unit->func->dimensions; d++) {
    Interval stored = b->w->version.storage.dims[d];
    indices[d] = index_at(b, cell, d);
    if (!stage_is_pure(b->def->stage, d))
      indices[d] = make3(b->ir, OP_CLAMP, indices[d], stored.lo, stored.hi);
  }
  Expr value = element_at(b->ir, unit->layout, unit->func, s->element, indices);
  return store_to(b, s->buffer, shared_index(b, s, cell), wavefront_let(b->w, loads, "old", value));
}

// A `where`, or the ends of a buffer that is updated in place, may keep iterations from storage.
static Stmt *store_element(const Block *b, const Staged *s, Cell cell, Stmt *loads) {
  const Unit *unit = b->def->unit;
  Expr indices[MAX_DIMENSIONS], is_stored = is_iteration(b, cell);
  bool may_skip = b->def->keeps || !expr_is_true(b->def->where);
  for (int d = 0; d < unit->func->dimensions; d++) {
    indices[d] = index_at(b, cell, d);
    if (may_skip && !stage_is_pure(b->def->stage, d))
      is_stored = make2(b->ir, OP_AND, is_stored,
                        is_within(b->ir, indices[d], b->w->version.storage.dims[d]));
  }
  (void)loads; // The last round's cells may be beyond the shared buffer.
  Stmt *store = store_to(b, unit->layout->buffers[s->element],
                         address_of(b->ir, unit->layout, unit->func, s->element, indices),
                         shared_load(b, s, cell));
  return stmt_if(b->ir, is_stored, store, NULL);
}

static Stmt *compute_operand(const Block *b, const Staged *s, Cell cell, Stmt *loads) {
  Point point = point_at(b, cell, /*clamps=*/true);
  Prelude p;
  prelude_start(&p, b->w->program, b->def->stage, b->w->depth);
  Expr value = s->operand;
  prelude_evaluate(&p, &point, &value, 1);
  if (stmt_is_empty(p.block)) value = wavefront_let(b->w, loads, "operand", value);
  stmt_append(b->ir, p.block, store_to(b, s->buffer, shared_index(b, s, cell), value));
  return prelude_finish(&p);
}

// Whether it is the rows, and not the columns, that are next to each other in global memory.
static bool is_transposed(const Block *b, const Staged *s) {
  const int *dimension = b->w->recurrence.dimension;
  if (!s->operand) {
    const Expr *strides = b->def->unit->layout->strides[s->element];
    return !expr_is_int(strides[dimension[COLUMNS]], 1) &&
           (expr_is_int(strides[dimension[ROWS]], 1) || dimension[ROWS] < dimension[COLUMNS]);
  }
  ExprList nodes = expr_nodes(b->ir, s->operand, HAS_CALL);
  vec_each (node, nodes) {
    Expr e = *node;
    if (e->op != OP_CALL || !uses_side(b, e, COLUMNS) || !uses_side(b, e, ROWS)) continue;
    for (int d = 0; d < e->func->dimensions; d++)
      if (uses_side(b, e->args[d], COLUMNS) != uses_side(b, e->args[d], ROWS))
        return uses_side(b, e->args[d], ROWS);
  }
  return false;
}

// Copies the n-th cell of an area, in the order of global memory.
static Stmt *copy_nth(const Block *b, const Staged *s, Area area, CellCopy *copy, Expr n,
                      Stmt *loads) {
  Ir *ir = b->ir;
  int64_t width = length_of(area.along[COLUMNS]), height = length_of(area.along[ROWS]);
  Cell cell = {{make_by(ir, OP_MOD, n, width), make_by(ir, OP_DIV, n, width)}};
  if (is_transposed(b, s)) {
    cell.at[ROWS] = make_by(ir, OP_MOD, n, height);
    Expr skewed = make2(ir, OP_ADD, make_by(ir, OP_DIV, n, height),
                        make_by(ir, OP_MUL, cell.at[ROWS], b->w->recurrence.skew));
    cell.at[COLUMNS] = make_by(ir, OP_MOD, skewed, width);
  }
  for (int side = COLUMNS; side <= ROWS; side++)
    cell.at[side] = make_by(ir, OP_ADD, cell.at[side], area.along[side].lo);
  return stmt_if(ir, make_by(ir, OP_LT, n, width * height), copy(b, s, cell, loads), NULL);
}

static bool is_cheap(const Block *b, const Staged *s) {
  ExprList nodes = {0};
  if (s->operand) expr_collect(b->ir, s->operand, 0, &(Map){0}, &nodes);
  vec_each (node, nodes)
    if (is_local_loop(*node)) return false;
  return nodes.count <= MAX_UNROLLED_NODES;
}

// What one thread does of some copies. Its loads go first, so that they are in flight together.
typedef struct Copies {
  Stmt *loads, *stores;
} Copies;

static void copy_area(const Block *b, Copies *copies, const Staged *s, Area area, CellCopy *copy) {
  Ir *ir = b->ir;
  int64_t cells = length_of(area.along[COLUMNS]) * length_of(area.along[ROWS]);
  int64_t rounds = (cells + b->threads - 1) / b->threads;
  if (rounds <= MAX_UNROLLED_ROUNDS && is_cheap(b, s)) {
    for (int64_t i = 0; i < rounds; i++)
      stmt_append(ir, copies->stores,
                  copy_nth(b, s, area, copy, make_by(ir, OP_ADD, b->thread, i * b->threads),
                           copies->loads));
    return;
  }
  Expr extent = make_index(ir, rounds);
  Symbol *round = wavefront_counter(b->w, "round", extent);
  Expr n = make2(ir, OP_ADD, b->thread, make_by(ir, OP_MUL, expr_var(ir, round), b->threads));
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, body, copy_nth(b, s, area, copy, n, body));
  stmt_append(ir, copies->stores, wavefront_for(b->w, round, extent, LOOP_SERIAL, body));
  b->w->depth--;
}

// Leaves out the corners at the top right and the bottom left. Nothing reads them, and other blocks
// are writing them.
static void copy_in(const Block *b, Copies *copies) {
  const Recurrence *r = &b->w->recurrence;
  Range columns = b->tile.along[COLUMNS], rows = b->tile.along[ROWS];
  vec_each (s, b->elements) {
    Range wide = s->area.along[COLUMNS], tall = s->area.along[ROWS];
    const Area halo[] = {{{{wide.lo, columns.hi}, {tall.lo, -1}}},
                         {{{wide.lo, -1}, rows}},
                         {{{columns.hi + 1, wide.hi}, rows}},
                         {{{0, wide.hi}, {rows.hi + 1, tall.hi}}}};
    for (int i = 0; i < COUNT_OF(halo); i++) copy_area(b, copies, s, halo[i], load_element);
    // With a skew, some cells before a row's first iteration are in the tile.
    if (r->reads_old || r->skew || b->def->keeps || !expr_is_true(b->def->where))
      copy_area(b, copies, s, b->tile, load_element);
  }
  vec_each (s, b->operands) copy_area(b, copies, s, b->tile, compute_operand);
}

static void copy_out(const Block *b, Copies *copies) {
  vec_each (s, b->elements) copy_area(b, copies, s, b->tile, store_element);
}

static Stmt *in_all_threads(Block *b, void (*add_copies)(const Block *b, Copies *copies)) {
  Ir *ir = b->ir;
  Expr threads = make_index(ir, b->threads);
  Symbol *var = wavefront_counter(b->w, "copier", threads);
  b->thread = expr_var(ir, var);
  Copies copies = {stmt_new(ir, STMT_BLOCK), stmt_new(ir, STMT_BLOCK)};
  add_copies(b, &copies);
  b->w->depth--;
  stmt_append(ir, copies.loads, copies.stores);
  return stmt_is_empty(copies.loads)
             ? copies.loads
             : wavefront_for(b->w, var, threads, LOOP_GPU_THREAD, copies.loads);
}

// ---- Steps

// A skew is just a longer stride from one row to the next.
static const Layout *shared_layout(const Block *b) {
  Ir *ir = b->ir;
  const Recurrence *r = &b->w->recurrence;
  int dimensions = b->def->unit->func->dimensions;
  Layout *layout = ir_new(ir, Layout);
  *layout = (Layout){ir_array(ir, Symbol *, b->elements.count),
                     ir_array(ir, Expr *, b->elements.count), .offset = make_index(ir, 0)};
  Cell first = {{make_index(ir, r->reach[COLUMNS].lo), make_index(ir, r->reach[ROWS].lo)}};
  for (int d = 0; d < dimensions; d++) layout->min[d] = index_at(b, first, d);
  vec_each (s, b->elements) {
    Expr *strides = layout->strides[s->element] = ir_array(ir, Expr, dimensions);
    layout->buffers[s->element] = s->buffer;
    for (int d = 0; d < dimensions; d++) strides[d] = make_index(ir, 0);
    strides[r->dimension[COLUMNS]] = make_index(ir, r->direction[COLUMNS]);
    strides[r->dimension[ROWS]] = make_index(ir, r->direction[ROWS] * (s->pitch + r->skew));
  }
  return layout;
}

// The update of one of the cells that a thread takes in a step.
typedef struct CellUpdate {
  Cell cell;
  Stmt *stmt;
} CellUpdate;

typedef Vec(CellUpdate) CellUpdates;

static CellUpdate update_cell(const Block *b, Cell cell, Stmt *loads) {
  Point point = point_at(b, cell, /*clamps=*/false);
  vec_each (s, b->operands)
    ir_put(b->ir, &point.rewrite.done, s->operand,
           wavefront_let(b->w, loads, "operand", shared_load(b, s, cell)));
  return (CellUpdate){cell, provide(b->w->program, b->def, &point, b->w->depth, NOT_ATOMIC)};
}

static bool is_near(const Block *b, Cell cell, const Symbol *buffer, Expr index) {
  int64_t distance;
  vec_each (s, b->elements)
    if (s->buffer == buffer) return constant_difference(index, shared_index(b, s, cell), &distance);
  return false;
}

// Whether it has no branches, and touches just the cells around its own. It may then run at a cell
// that is no iteration.
static bool is_straight_line(const Block *b, const CellUpdate *update) {
  StmtList all = {0};
  stmt_collect(b->ir, update->stmt, &all);
  vec_each (item, all) {
    const Stmt *s = *item;
    if (s->kind == STMT_STORE ? !is_near(b, update->cell, s->buffer, stmt_expr(s, STORE_INDEX))
                              : s->kind != STMT_BLOCK && s->kind != STMT_LET)
      return false;
  }
  ExprList nodes = stmt_nodes(b->ir, update->stmt, HAS_LOAD);
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD && !is_near(b, update->cell, (*e)->symbol, (*e)->args[0])) return false;
  return true;
}

// `rewrite->data` maps a load to the value that a store has yet to put there.
static Expr forward_load(Rewrite *rewrite, Expr e, const Expr *args) {
  Ir *ir = rewrite->ir;
  if (e->op != OP_LOAD) return NULL;
  Expr value =
      map_get(rewrite->data, expr_load(ir, e->type, e->symbol, args[0], expr_bool(ir, true)));
  return value ? make3(ir, OP_SELECT, args[1], value, expr_int(ir, e->type, 0)) : NULL;
}

// Straight-line updates pass values to each other in registers, and store them at the end. So a
// step waits for shared memory just once.
static void append_in_registers(const Block *b, Stmt *block, CellUpdates updates) {
  Ir *ir = b->ir;
  const Recurrence *r = &b->w->recurrence;
  // Otherwise the cells that are no iterations are all past the ends, where nothing reads them.
  bool keeps_others = r->skew || r->reach[COLUMNS].hi || r->reach[ROWS].hi;
  Map stored = {0};
  Stmt *stores = stmt_new(ir, STMT_BLOCK);
  vec_each (update, updates) {
    StmtList all = {0};
    stmt_collect(ir, rewrite_stmt(&(Rewrite){ir, forward_load, &stored, HAS_LOAD}, update->stmt),
                 &all);
    vec_each (s, all) {
      if ((*s)->kind == STMT_LET) stmt_append(ir, block, *s);
      if ((*s)->kind != STMT_STORE) continue;
      Expr old = stmt_overwritten(ir, *s), value = stmt_expr(*s, STORE_VALUE);
      if (keeps_others) value = make3(ir, OP_SELECT, is_iteration(b, update->cell), value, old);
      value = wavefront_let(b->w, block, "value", value);
      ir_put(ir, &stored, old, value);
      stmt_append(ir, stores, store_to(b, (*s)->buffer, stmt_expr(*s, STORE_INDEX), value));
    }
  }
  stmt_append(ir, block, stores);
}

// What one thread does in one step, from the cell `first` on.
static Stmt *update_cells(const Block *b, Cell first) {
  Ir *ir = b->ir;
  const TileSide *sides = b->w->tiling.sides;
  Unit *unit = b->def->unit;
  const Layout *global = unit->layout;
  if (b->elements.count) unit->layout = shared_layout(b);
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  CellUpdates updates = {0};
  bool are_straight = true;
  for (int i = 0; i < sides[COLUMNS].unrolled * sides[ROWS].unrolled; i++) {
    Cell cell = {{make_by(ir, OP_ADD, first.at[COLUMNS], i % sides[COLUMNS].unrolled),
                  make_by(ir, OP_ADD, first.at[ROWS], i / sides[COLUMNS].unrolled)}};
    ir_push(ir, &updates, update_cell(b, cell, block));
    are_straight &= is_straight_line(b, &vec_last(updates));
  }
  unit->layout = global;
  if (are_straight) {
    append_in_registers(b, block, updates);
    return block;
  }
  vec_each (update, updates)
    stmt_append(ir, block, stmt_if(ir, is_iteration(b, update->cell), update->stmt, NULL));
  return block;
}

static Stmt *steps(const Block *b) {
  Ir *ir = b->ir;
  Wavefront *w = b->w;
  const TileSide *sides = w->tiling.sides;
  int columns = sides[COLUMNS].size / sides[COLUMNS].unrolled;
  int rows = sides[ROWS].size / sides[ROWS].unrolled;
  Expr count = make_index(ir, columns + rows - 1), threads = make_index(ir, rows);
  Symbol *step = wavefront_counter(w, "step", count);
  Symbol *thread = wavefront_counter(w, loop_name(sides[ROWS].points), threads);
  Expr row = expr_var(ir, thread), column = make2(ir, OP_SUB, expr_var(ir, step), row);

  Stmt *body = update_cells(b, (Cell){{make_by(ir, OP_MUL, column, sides[COLUMNS].unrolled),
                                       make_by(ir, OP_MUL, row, sides[ROWS].unrolled)}});
  w->depth -= 2;
  Expr is_active =
      is_within(ir, column, (Interval){make_index(ir, 0), make_index(ir, columns - 1)});
  return wavefront_for(
      w, step, count, LOOP_SERIAL,
      wavefront_for(w, thread, threads, LOOP_GPU_THREAD, stmt_if(ir, is_active, body, NULL)));
}

static Stmt *with_buffer(const Block *b, const Staged *s, Stmt *body) {
  Expr size = make_index(b->ir, s->pitch * length_of(s->area.along[ROWS]));
  return stmt_allocate(b->ir, s->buffer, size, body);
}

Stmt *tile_in_block(Wavefront *w) {
  Ir *ir = w->program->ir;
  const TileSide *sides = w->tiling.sides;
  const Device *gpu = &w->program->target->gpu;
  Block b = {ir,
             w,
             w->version.def,
             {{{0, sides[COLUMNS].size - 1}, {0, sides[ROWS].size - 1}}},
             .room = gpu->shared.usual_bytes,
             .threads = gpu->subgroups.size};
  while (b.threads < COPY_THREADS &&
         b.threads * 4 < (int64_t)sides[COLUMNS].size * sides[ROWS].size)
    b.threads *= 2;
  stage_function(&b);
  stage_operands(&b);
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, all, in_all_threads(&b, copy_in));
  stmt_append(ir, all, steps(&b));
  stmt_append(ir, all, in_all_threads(&b, copy_out));
  vec_each (s, b.operands) all = with_buffer(&b, s, all);
  vec_each (s, b.elements) all = with_buffer(&b, s, all);
  expect_no_calls_of_c(ir, b.def->stage, all);
  return all;
}
