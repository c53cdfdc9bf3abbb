// Divides a contraction into the work of blocks, and joins the parts of its sums; see parts.h.
#include "lowering/contract/parts.h"

enum {
  LEAST_STEPS = 256, // Of a part. Fewer would not repay storing it.
  // Tensor cores round each sum towards zero, so its error grows with its length. These keep that
  // within the language's bounds for a sum, and for one that is repaired.
  MOST_STEPS = 8192,
  MOST_REPAIRED_STEPS = 32768,
  BAND = 8, // Tiles of rows, or batches, that are taken together, to share what is in the cache.
  JOIN_THREADS = 128,
  JOIN_COLUMNS = 4,
};

static Expr tiles_of(const Products *p, ModeGroup group, int side) {
  return divide_rounding_up(p->ir, group_extent(p, group), make_index(p->ir, side));
}

static Expr count_tiles(const Products *p, TileShape tile) {
  Ir *ir = p->ir;
  return make2(ir, OP_MUL, group_extent(p, GROUP_BATCH),
               make2(ir, OP_MUL, tiles_of(p, GROUP_ROWS, tile.rows),
                     tiles_of(p, GROUP_COLUMNS, tile.columns)));
}

Expr count_parts(const Products *p, TileShape tile, Expr resident) {
  Ir *ir = p->ir;
  Expr steps = group_extent(p, GROUP_STEPS);
  Expr wanted = make2(ir, OP_MIN, make_by(ir, OP_DIV, steps, LEAST_STEPS),
                      make2(ir, OP_DIV, resident, make_by(ir, OP_MAX, count_tiles(p, tile), 1)));
  if (p->asked.parts) wanted = make_index(ir, p->asked.parts);
  if (type_is_float(p->accumulators.items[0]->type))
    wanted = make2(ir, OP_MAX, wanted,
                   tiles_of(p, GROUP_STEPS, p->score ? MOST_REPAIRED_STEPS : MOST_STEPS));
  return expr_is_const(steps) && steps->integer < 2 * (int64_t)LEAST_STEPS && !p->asked.parts
             ? make_index(ir, 1)
             : make_by(ir, OP_MAX, wanted, 1);
}

static Expr row_length(const Products *p) {
  return make_by(p->ir, OP_MUL, tiles_of(p, GROUP_COLUMNS, RESULT_RUN), RESULT_RUN);
}

Parts allocate_parts(Code *host, const Products *p, Expr count) {
  Ir *ir = p->ir;
  Parts parts = {code_let(host, "parts", count)};
  if (expr_is_int(count, 1)) return parts;
  Expr is_split = make2(ir, OP_LT, make_index(ir, 1), parts.count);
  parts.sums = (Array){p->accumulators.count, ir_array(ir, Symbol *, p->accumulators.count)};
  for (int i = 0; i < parts.sums.count; i++) {
    const Symbol *sum = p->accumulators.items[i];
    parts.sums.buffers[i] =
        symbol_buffer(ir, ir_format(ir, "%s.parts", sum->name), sum->type, MEMORY_HEAP);
    Expr extents[] = {make3(ir, OP_SELECT, is_split, parts.count, make_index(ir, 0)),
                      group_extent(p, GROUP_BATCH), group_extent(p, GROUP_ROWS), row_length(p)};
    code_allocate_on_device(host, parts.sums.buffers[i], extents,
                            COUNT_OF(extents) - (i >= p->outer.count));
  }
  return parts;
}

Expr count_work(const Products *p, const Parts *parts, TileShape tile) {
  return make2(p->ir, OP_MUL, count_tiles(p, tile), parts->count);
}

void describe_tiles(Code *host, const char *method, TileShape tile, int stages) {
  code_last(host)->loop.purpose = ir_format(host->ir, "%s: contract(%d, %d, %d).stages(%d)", method,
                                            tile.columns, tile.rows, tile.steps, stages);
}

// Splits an index into two, of which the first runs through a band at a time for each of the
// second.
static void split_in_bands(Code *code, Expr index, Expr firsts, Expr seconds, Expr *first,
                           Expr *second) {
  Ir *ir = code->ir;
  *second = code_take_digit(code, "in_band", &index, make_by(ir, OP_MUL, seconds, BAND));
  Expr start = make_by(ir, OP_MUL, index, BAND);
  Expr height = make_by(ir, OP_MIN, make2(ir, OP_SUB, firsts, start), BAND);
  *first = code_let(code, "first",
                    make2(ir, OP_ADD, start, code_take_digit(code, "within", second, height)));
}

static void place_tile(Code *code, const Products *p, TileShape tile, Expr index, Work *work) {
  Ir *ir = p->ir;
  Expr rows = tiles_of(p, GROUP_ROWS, tile.rows),
       columns = tiles_of(p, GROUP_COLUMNS, tile.columns);
  Expr row = NULL, column = NULL;
  if (has_uneven_rows(p)) {
    // The last rows usually have the most steps, and so start first.
    column = code_take_digit(code, "column", &index, columns);
    split_in_bands(code, index, group_extent(p, GROUP_BATCH), rows, &work->batch, &row);
    row = code_let(code, "row", make2(ir, OP_SUB, make_by(ir, OP_SUB, rows, 1), row));
  } else {
    Expr within = code_take_digit(code, "tile", &index, make2(ir, OP_MUL, rows, columns));
    work->batch = index;
    split_in_bands(code, within, rows, columns, &row, &column);
  }
  work->first_row = make_by(ir, OP_MUL, row, tile.rows);
  work->first_column = make_by(ir, OP_MUL, column, tile.columns);
}

Work work_at(Code *code, const Products *p, const Parts *parts, TileShape tile, Expr index) {
  Ir *ir = p->ir;
  Work work = {.part = index};
  index = code_take_digit(code, "tile", &work.part, count_tiles(p, tile));
  if (!parts->sums.count) work.part = make_index(ir, 0);
  place_tile(code, p, tile, index, &work);
  work.spot = spot_at(code, p, work.spot, GROUP_BATCH, work.batch);
  work.spot.exists[GROUP_BATCH] = expr_bool(ir, true);
  StepRange range = step_range(code, p, work.spot, work.first_row, tile.rows);
  Expr side = make_index(ir, tile.steps), begin = make2(ir, OP_DIV, range.begin, side);
  Expr end = code_let(code, "end", divide_rounding_up(ir, range.end, side));
  Expr count = make_by(ir, OP_MAX, make2(ir, OP_SUB, end, begin), 0);
  Expr each =
      code_let(code, "each",
               whole_quotient(ir, make_by(ir, OP_SUB, make2(ir, OP_ADD, count, parts->count), 1),
                              parts->count));
  work.begin =
      code_let(code, "begin", make2(ir, OP_ADD, begin, make2(ir, OP_MUL, work.part, each)));
  work.end = code_let(
      code, "end",
      make2(ir, OP_MAX, work.begin, make2(ir, OP_MIN, make2(ir, OP_ADD, work.begin, each), end)));
  work.full_begin = code_let(code, "full_begin", divide_rounding_up(ir, range.full_begin, side));
  work.full_end = code_let(code, "full_end", make2(ir, OP_DIV, range.full_end, side));
  return work;
}

Expr is_full_tile(Ir *ir, const Work *work, Expr step_tile) {
  return make2(ir, OP_AND, make2(ir, OP_LE, work->full_begin, step_tile),
               make2(ir, OP_LT, step_tile, work->full_end));
}

// Of accumulator `i` in Parts.sums. `line` counts the rows of every batch and part.
static Expr part_index(const Products *p, int i, Expr line, Expr column) {
  return i < p->outer.count
             ? make2(p->ir, OP_ADD, make2(p->ir, OP_MUL, line, row_length(p)), column)
             : line;
}

static Expr line_of(const Products *p, Expr part, Expr batch, Expr row) {
  Ir *ir = p->ir;
  Expr matrix = make2(ir, OP_ADD, make2(ir, OP_MUL, part, group_extent(p, GROUP_BATCH)), batch);
  return make2(ir, OP_ADD, make2(ir, OP_MUL, matrix, group_extent(p, GROUP_ROWS)), row);
}

static void store_run(Code *code, const Products *p, Spot spot, Expr row, Expr column, int count,
                      Expr *sums) {
  Spot *spots = ir_array(p->ir, Spot, count);
  spot = spot_at(code, p, spot_at(code, p, spot, GROUP_ROWS, row), GROUP_COLUMNS, column);
  for (int i = 0; i < count; i++)
    spots[i] = spot_in_run(code, p, spot, GROUP_COLUMNS, column, make_index(p->ir, i), count);
  store_results(code, p, spots, count, sums);
}

void store_sums(Code *code, const Products *p, const Parts *parts, const Work *work, Expr row,
                Expr column, int count, Expr *sums) {
  Ir *ir = p->ir;
  int size = p->accumulators.count;
  Code whole, split = code_if_else(code, make2(ir, OP_LT, make_index(ir, 1), parts->count), &whole);
  if (parts->sums.count) {
    Expr exists = make2(ir, OP_AND, make2(ir, OP_LT, row, group_extent(p, GROUP_ROWS)),
                        make2(ir, OP_LT, column, group_extent(p, GROUP_COLUMNS)));
    Code inside = code_if(&split, exists);
    Expr line = line_of(p, work->part, work->batch, row);
    // The let hides the start from the simplifier, which would lose that it is a multiple.
    Expr start = make_by(
        ir, OP_MUL,
        code_let(&inside, "run", make_by(ir, OP_DIV, part_index(p, 0, line, column), count)),
        count);
    Code phase = code_stage_phase(&inside, p->def->stage);
    for (int i = 0; i < p->outer.count; i++)
      for (int e = 0; e < count; e++)
        code_add(&phase, stmt_store(ir, parts->sums.buffers[i], make_by(ir, OP_ADD, start, e),
                                    sums[e * size + i]));
    Code first = code_if(&inside, size > p->outer.count ? make_by(ir, OP_EQ, column, 0)
                                                        : expr_bool(ir, false));
    for (int i = p->outer.count; i < size; i++)
      code_add(&first, stmt_store(ir, parts->sums.buffers[i], line, sums[i]));
  }
  store_run(&whole, p, work->spot, row, column, count, sums);
}

// ---- Joining

static Expr part_at(const Parts *parts, Ir *ir, int i, Expr index) {
  return *array_read(ir, (Array){1, &parts->sums.buffers[i]}, index);
}

static Expr highest_top(Code *code, const Products *p, const Parts *parts, Expr batch, Expr row) {
  Ir *ir = p->ir;
  Array top = code_variables(code, "top", &p->first_top, 1, 1);
  Expr part;
  Code body = code_loop(code, "part", parts->count, LOOP_SERIAL, &part);
  Expr own = part_at(parts, ir, p->accumulators.count - 1, line_of(p, part, batch, row));
  array_set(&body, top, 0, (Expr[]){make2(ir, OP_MAX, *array_get(ir, top, 0), own)});
  return code_let(code, "top", *array_get(ir, top, 0));
}

// A float sum is a pair: the sum, and what rounding has lost from it.
static void add_part(Code *code, Array sum, Expr term) {
  Ir *ir = code->ir;
  const Expr *old = array_get(ir, sum, 0);
  if (!type_is_float(term->type)) {
    array_set(code, sum, 0, (Expr[]){make2(ir, OP_ADD, old[0], term), old[1]});
    return;
  }
  term = make2(ir, OP_ADD, term, old[1]);
  Expr next = make_op(ir, OP_ADD, (Expr[]){old[0], term}, 2, true);
  Expr gained = make_op(ir, OP_SUB, (Expr[]){next, old[0]}, 2, true);
  Expr lost = make_op(ir, OP_SUB, (Expr[]){term, gained}, 2, true);
  array_set(code, sum, 0,
            (Expr[]){next, make3(ir, OP_SELECT, make1(ir, OP_IS_FINITE, lost), lost,
                                 expr_int(ir, lost->type, 0))});
}

void join_parts(Code *host, const Products *p, const Parts *parts) {
  Ir *ir = p->ir;
  if (!parts->sums.count) return;
  int size = p->accumulators.count, summed = size - (p->score != NULL);
  Expr runs = tiles_of(p, GROUP_COLUMNS, JOIN_COLUMNS), rows = group_extent(p, GROUP_ROWS);
  Expr all = make2(ir, OP_MUL, make2(ir, OP_MUL, runs, rows), group_extent(p, GROUP_BATCH));
  Expr block, thread, part;
  Code split = code_if(host, make2(ir, OP_LT, make_index(ir, 1), parts->count));
  Code kernel = code_cooperative_kernel(&split, p->def->stage,
                                        divide_rounding_up(ir, all, make_index(ir, JOIN_THREADS)),
                                        JOIN_THREADS, NULL, &block, &thread);
  code_last(&split)->loop.purpose = "joins the parts of the sums, if they are split";
  Expr batch = make2(ir, OP_ADD, make_by(ir, OP_MUL, block, JOIN_THREADS), thread);
  Code code = code_if(&kernel, make2(ir, OP_LT, batch, all));
  Expr column = make_by(ir, OP_MUL, code_take_digit(&code, "run", &batch, runs), JOIN_COLUMNS);
  Expr row = code_take_digit(&code, "row", &batch, rows);
  Expr top = p->score ? highest_top(&code, p, parts, batch, row) : NULL;
  Array *held = ir_array(ir, Array, JOIN_COLUMNS * size);
  for (int i = 0; i < summed; i++) {
    Expr zero = expr_int(ir, p->accumulators.items[i]->type, 0);
    for (int e = 0; e < JOIN_COLUMNS; e++)
      held[e * size + i] = e && i >= p->outer.count
                               ? held[i]
                               : code_variables(&code, "sum", (Expr[]){zero, zero}, 2, 1);
  }
  Code body = code_loop(&code, "part", parts->count, LOOP_SERIAL, &part);
  Expr line = line_of(p, part, batch, row);
  Expr repair =
      top ? code_let(&body, "repair", weight_of(p, part_at(parts, ir, size - 1, line), top)) : NULL;
  Code phase = code_stage_phase(&body, p->def->stage);
  for (int i = 0; i < summed; i++) {
    for (int e = 0; e < (i < p->outer.count ? JOIN_COLUMNS : 1); e++) {
      Expr term = part_at(parts, ir, i, part_index(p, i, line, make_by(ir, OP_ADD, column, e)));
      add_part(&phase, held[e * size + i], repair ? make2(ir, OP_MUL, term, repair) : term);
    }
  }
  Expr *sums = ir_array(ir, Expr, JOIN_COLUMNS * size);
  for (int i = 0; i < JOIN_COLUMNS * size; i++)
    sums[i] = i % size < summed ? code_let(&code, "sum", *array_get(ir, held[i], 0)) : top;
  Spot spot = spot_at(&code, p, (Spot){0}, GROUP_BATCH, batch);
  spot.exists[GROUP_BATCH] = expr_bool(ir, true);
  store_run(&code, p, spot, row, column, JOIN_COLUMNS, sums);
}
