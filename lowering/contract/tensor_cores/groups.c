// The kernel in which groups of four warps multiply straight from shared memory, while one more
// group, the *producer*, fills the ring. A block stays on its multiprocessor and takes one piece of
// work after another, so the ring fills for the next tile while this one is stored.
//
// Each stage has two phase barriers. The producer waits until a stage is *empty*, and the others
// until it is *full*. The resident tiles are like one more stage, which is filled once for each
// tile.
#include "lowering/contract/tensor_cores/plan.h"

enum { FULL, EMPTY };
enum { PHASE_BYTES = 8, WORDS = 4 };

// ---- Barriers

typedef struct Ring {
  Array state; // The stage at hand, the parity of its phase, and that of the resident tiles.
  const Block *b;
} Ring;

enum { STAGE, PARITY, RESIDENT_PARITY, PREVIOUS, RING_STATE };

static Expr ring_get(const Ring *ring, int what) {
  return *array_get(ring->b->ir, ring->state, what);
}
static void ring_set(Code *code, const Ring *ring, int what, Expr value) {
  array_set(code, ring->state, what, &value);
}

static Ring start_ring(Code *code, const Block *b, int parity) {
  Ring ring = {code_variables(code, "ring", (Expr[]){expr_int(b->ir, TYPE_I32, 0)}, 1, RING_STATE),
               b};
  ring_set(code, &ring, PARITY, expr_int(b->ir, TYPE_I32, parity));
  ring_set(code, &ring, RESIDENT_PARITY, expr_int(b->ir, TYPE_I32, parity));
  return ring;
}

static Expr current_stage(Code *code, const Ring *ring) {
  return make_cast(code->ir, TYPE_INDEX, code_let(code, "stage", ring_get(ring, STAGE)));
}

static void advance(Code *code, const Ring *ring) {
  Ir *ir = code->ir;
  Expr next = code_let(code, "next", make_by(ir, OP_ADD, ring_get(ring, STAGE), 1));
  Expr wraps = make_by(ir, OP_EQ, next, ring->b->plan->stages);
  ring_set(code, ring, PARITY,
           make2(ir, OP_XOR, ring_get(ring, PARITY), make_cast(ir, TYPE_I32, wraps)));
  ring_set(code, ring, STAGE, make3(ir, OP_SELECT, wraps, expr_int(ir, TYPE_I32, 0), next));
}

static Expr barrier_of(const Block *b, Expr stage, int which) {
  Expr number = make_by(b->ir, OP_ADD, make_by(b->ir, OP_MUL, stage, 2), which);
  return shared_address(
      b, make_by(b->ir, OP_ADD, make_by(b->ir, OP_MUL, number, PHASE_BYTES), b->plan->barriers));
}

static Expr resident_stage(const Block *b) { return make_index(b->ir, b->plan->stages); }

static Expr stage_start(const Block *b, Expr stage) {
  return make_by(b->ir, OP_ADD, make_by(b->ir, OP_MUL, stage, b->plan->stage_bytes), b->plan->ring);
}

static void run(Code *code, InstructionKind kind, int count) {
  code_instruction(code, (Instruction){kind, count}, NULL, 0);
}

static void wait_for(Code *code, const Ring *ring, Expr stage, int which, int parity) {
  Expr operands[] = {barrier_of(ring->b, stage, which), ring_get(ring, parity)};
  code_instruction(code, (Instruction){INSTRUCTION_PHASE_WAIT}, operands, COUNT_OF(operands));
}

static void wait_for_resident(Code *code, const Ring *ring, int which) {
  wait_for(code, ring, resident_stage(ring->b), which, RESIDENT_PARITY);
  ring_set(code, ring, RESIDENT_PARITY,
           make_by(code->ir, OP_XOR, ring_get(ring, RESIDENT_PARITY), 1));
}

typedef enum Way { BY_TENSOR_COPY, BY_THREAD_COPY, BY_COMPUTING, WAYS } Way;

static Way way_of(const Tile *tile) {
  return tile->map >= 0                          ? BY_TENSOR_COPY
         : tile->source->kind == SOURCE_COMPUTED ? BY_COMPUTING
                                                 : BY_THREAD_COPY;
}

// Whether it is among the resident tiles, or else ever in a stage.
static bool is_loaded(const Plan *plan, const Tile *tile, bool resident) {
  return resident ? tile->is_resident : !tile->is_resident || !expr_is_int(plan->passes, 1);
}

static bool is_filled(const Plan *plan, bool resident, Way way) {
  vec_each (tile, plan->tiles)
    if (way_of(tile) == way && is_loaded(plan, tile, resident)) return true;
  return false;
}

static bool needs_all_threads(const Plan *plan) { return plan->maps < plan->tiles.count; }

static void start_barriers(Code *code, const Block *b) {
  const Plan *plan = b->plan;
  Code first = code_if(code, make_by(b->ir, OP_EQ, b->thread, 0));
  for (int stage = 0; stage < plan->stages + (plan->ring > 0); stage++) {
    int counts[] = {[FULL] = 0, [EMPTY] = plan->down * GROUP_THREADS / WARP};
    for (Way way = 0; way < WAYS; way++)
      if (is_filled(plan, stage == plan->stages, way))
        counts[FULL] += way == BY_TENSOR_COPY ? 1 : GROUP_THREADS;
    for (int which = FULL; which <= EMPTY; which++)
      code_instruction(&first, (Instruction){INSTRUCTION_PHASE_INIT, counts[which]},
                       (Expr[]){barrier_of(b, make_index(b->ir, stage), which)}, 1);
  }
  run(&first, INSTRUCTION_PROXY_FENCE, 0);
  code_barrier(code);
}

// ---- Loops

typedef struct Share {
  Expr block, blocks, count; // This block, how many there are, and all their pieces of work.
} Share;

// The blocks take their work in turn, forwards and then backwards, which evens out a sorted list.
static Code each_work(Code *code, const Block *b, Share share, Work *work) {
  Ir *ir = b->ir;
  Expr round,
      rounds = whole_quotient(
          ir, make_by(ir, OP_SUB, make2(ir, OP_ADD, share.count, share.blocks), 1), share.blocks);
  Code body = code_loop(code, "round", rounds, LOOP_SERIAL, &round);
  code_last(code)->loop.stays_rolled = true;
  Expr backwards = make2(ir, OP_SUB, make_by(ir, OP_SUB, share.blocks, 1), share.block);
  Expr own = make3(ir, OP_SELECT, make_by(ir, OP_EQ, make_by(ir, OP_MOD, round, 2), 0), share.block,
                   backwards);
  Expr index =
      code_let(&body, "work", make2(ir, OP_ADD, make2(ir, OP_MUL, round, share.blocks), own));
  Code inside = code_if(&body, make2(ir, OP_LT, index, share.count));
  *work = work_at(&inside, b->plan->p, b->parts, b->plan->tile, index);
  return inside;
}

static Code each_step_tile(Code *code, const Work *work, Expr *number, Expr *tile) {
  Code body =
      code_loop(code, "tile", make2(code->ir, OP_SUB, work->end, work->begin), LOOP_SERIAL, number);
  if (body.block != code->block) code_last(code)->loop.stays_rolled = true;
  *tile = make2(code->ir, OP_ADD, work->begin, *number);
  return body;
}

// ---- The producer

static void fill(Code *code, const Block *b, const Loader *loaders, const Pass *pass, Expr stage) {
  Ir *ir = b->ir;
  const Plan *plan = b->plan;
  bool resident = stage == resident_stage(b);
  Expr full = barrier_of(b, stage, FULL), start = stage_start(b, stage), none = make_index(ir, 0);
  Expr *wanted = ir_array(ir, Expr, plan->tiles.count), bytes = none;
  for (int i = 0; i < plan->tiles.count; i++) {
    const Tile *tile = &plan->tiles.items[i];
    wanted[i] = resident ? expr_bool(ir, tile->is_resident) : is_in_stage(ir, tile, pass->is_last);
    if (way_of(tile) == BY_TENSOR_COPY)
      bytes = make2(ir, OP_ADD, bytes,
                    make3(ir, OP_SELECT, wanted[i], make_index(ir, tile->bytes), none));
  }
  for (Way way = 0; way < WAYS; way++) {
    if (!is_filled(plan, resident, way)) continue;
    bool is_one = way == BY_TENSOR_COPY && needs_all_threads(plan);
    Code own = code_if(code, is_one ? make_by(ir, OP_EQ, b->thread, 0) : expr_bool(ir, true));
    if (way == BY_TENSOR_COPY)
      code_instruction(&own, (Instruction){INSTRUCTION_PHASE_EXPECT},
                       (Expr[]){full, make_cast(ir, TYPE_U32, bytes)}, 2);
    for (int i = 0; i < plan->tiles.count; i++) {
      const Tile *tile = &plan->tiles.items[i];
      if (way_of(tile) != way) continue;
      Code then = code_if(&own, wanted[i]);
      if (way == BY_TENSOR_COPY)
        copy_tile(&then, b, tile, pass, start, full);
      else
        fill_tile(&then, b, &loaders[i], pass, start);
    }
    if (way == BY_COMPUTING) run(&own, INSTRUCTION_PROXY_FENCE, 0);
    if (way != BY_TENSOR_COPY)
      code_instruction(&own,
                       (Instruction){way == BY_COMPUTING ? INSTRUCTION_PHASE_ARRIVE
                                                         : INSTRUCTION_PHASE_ARRIVE_LATER},
                       &full, 1);
  }
}

static void produce(Code *group, const Block *b, Share share) {
  Ir *ir = b->ir;
  const Plan *plan = b->plan;
  Code code = code_if(group, needs_all_threads(plan) ? expr_bool(ir, true)
                                                     : make_by(ir, OP_EQ, b->thread, 0));
  // The phase before the first counts as ended, so every stage starts empty.
  Ring ring = start_ring(&code, b, 1);
  Work work;
  Code each = each_work(&code, b, share, &work);
  Loader *loaders = ir_array(ir, Loader, plan->tiles.count);
  for (int i = 0; i < plan->tiles.count; i++)
    if (plan->tiles.items[i].map < 0)
      loaders[i] = prepare_loader(&each, b, &plan->tiles.items[i], &work,
                                  make_by(ir, OP_MOD, b->thread, GROUP_THREADS), GROUP_THREADS);
  Expr number, step_tile, pass_number;
  if (plan->ring) {
    Pass first = resident_pass(b, &work);
    wait_for_resident(&each, &ring, EMPTY);
    fill(&each, b, loaders, &first, resident_stage(b));
  }
  Code steps = each_step_tile(&each, &work, &number, &step_tile);
  Code body = code_loop(&steps, "depth", plan->passes, LOOP_SERIAL, &pass_number);
  Expr stage = current_stage(&body, &ring);
  Pass pass = pass_at(b, &work, step_tile, pass_number);
  wait_for(&body, &ring, stage, EMPTY, PARITY);
  fill(&body, b, loaders, &pass, stage);
  advance(&body, &ring);
  // Its copies must not outlive a thread.
  if (!needs_all_threads(plan)) return;
  code_add(&code, stmt_new(ir, STMT_ASYNC_COMMIT));
  code_add(&code, stmt_new(ir, STMT_ASYNC_WAIT));
}

// ---- The consumers

typedef struct Consumer {
  const Block *b;
  Ring ring;
  Fragments f;
  Expr first_row; // Of its group, in the tile.
  Expr is_last;   // As in the pass at hand.
} Consumer;

// Says where a slice of a tile is, from a line on, and how its panels and its lines are spaced.
static Expr descriptor(const Consumer *c, const Tile *tile, Expr stage, Expr line, int slice) {
  enum { UNIT = 16, EIGHT_LINES = 8 * PANEL_BYTES, SLICE_LINES = 16, SWIZZLE_BIT = 62 };
  const Block *b = c->b;
  Ir *ir = b->ir;
  int panel = tile->lines * PANEL_BYTES, byte = slice * SLICE_BYTES;
  bool is_transposed = tile->source->is_transposed;
  Expr offset =
      is_transposed
          ? make_by(ir, OP_ADD,
                    make_by(ir, OP_MUL, make_by(ir, OP_DIV, line, PANEL_BYTES / 2), panel),
                    (int64_t)slice * SLICE_LINES * PANEL_BYTES)
          : make_by(ir, OP_ADD, make_by(ir, OP_MUL, line, PANEL_BYTES),
                    byte / PANEL_BYTES * panel + byte % PANEL_BYTES);
  offset = make2(ir, OP_ADD, offset, tile_start(ir, tile, stage_start(b, stage), c->is_last));
  Expr units = make_by(ir, OP_ADD, make_by(ir, OP_DIV, offset, UNIT),
                       (int64_t)(is_transposed ? panel / UNIT : 1) << 16);
  Expr base = make_by(ir, OP_AND, make_by(ir, OP_SHR, b->address, 4), 0x3FFF);
  Expr low = make_cast(ir, TYPE_U64, make2(ir, OP_ADD, base, make_cast(ir, TYPE_U32, units)));
  return make_by(ir, OP_OR, low, (int64_t)(EIGHT_LINES / UNIT) << 32 | (int64_t)1 << SWIZZLE_BIT);
}

// One slice of one product. `words` is null if the row operand is in shared memory.
static void multiply(Code *code, const Consumer *c, const Product *product, Symbol *sums,
                     int columns, Expr stage, int slice, Expr adds, const Expr *words) {
  Ir *ir = code->ir;
  const Plan *plan = c->b->plan;
  const Tile *right = tile_of(plan, product->operands[1]),
             *left = words ? NULL : tile_of(plan, product->operands[0]);
  Instruction instruction = {
      INSTRUCTION_GROUP_MULTIPLY, .types = {right->source->type, right->source->type},
      .columns = columns,
      .is_transposed = {left && left->source->is_transposed, right->source->is_transposed}};
  for (int block = 0; block < c->f.blocks; block++) {
    Expr operands[4 + WORDS] = {expr_var(ir, sums),
                                make_index(ir, fragment_index(columns, block, 0)), adds,
                                descriptor(c, right, stage, make_index(ir, 0), slice)};
    for (int i = 0; i < WORDS && words; i++) operands[4 + i] = words[i];
    if (left)
      operands[4] =
          descriptor(c, left, stage,
                     make_by(ir, OP_ADD, c->first_row, (int64_t)block * GROUP_BLOCK_ROWS), slice);
    code_instruction(code, instruction, operands, words ? 4 + WORDS : 5);
  }
}

static void pin(Code *code, const Consumer *c, bool inner) {
  const Plan *plan = c->b->plan;
  int count =
      inner ? fragment_index(plan->tile.steps, 1, 0) : fragment_index(c->f.columns, c->f.blocks, 0);
  for (int k = 0; k < (inner ? plan->p->inner.count : plan->p->outer.count); k++)
    code_instruction(code, (Instruction){INSTRUCTION_PIN_REGISTERS, count},
                     (Expr[]){expr_var(code->ir, inner ? c->f.inner[k] : c->f.outer[k]),
                              make_index(code->ir, 0)},
                     2);
}

static void multiply_outer(Code *code, const Consumer *c, Expr stage, Expr **chained) {
  const Plan *plan = c->b->plan;
  const Products *p = plan->p;
  int slices = slices_of(p, p->outer.items, plan->tile.steps);
  if (chained) pin(code, c, false);
  run(code, INSTRUCTION_GROUP_FENCE, 0);
  for (int i = 0; i < slices * plan->pieces; i++)
    for (int k = 0; k < p->outer.count; k++)
      multiply(code, c, &p->outer.items[k], c->f.outer[k], c->f.columns, stage, i % slices,
               expr_bool(code->ir, true), chained ? chained[k] + (ptrdiff_t)i * WORDS : NULL);
  run(code, INSTRUCTION_GROUP_COMMIT, 0);
}

static void multiply_inner(Code *code, const Consumer *c, Expr stage, Expr pass_number) {
  Ir *ir = code->ir;
  const Plan *plan = c->b->plan;
  const Products *p = plan->p;
  run(code, INSTRUCTION_GROUP_FENCE, 0);
  for (int slice = 0; slice < slices_of(p, p->inner.items, plan->depth); slice++)
    for (int k = 0; k < p->inner.count; k++)
      multiply(code, c, &p->inner.items[k], c->f.inner[k], plan->tile.steps, stage, slice,
               slice ? expr_bool(ir, true) : make_by(ir, OP_NE, pass_number, 0), NULL);
  run(code, INSTRUCTION_GROUP_COMMIT, 0);
}

static void release(Code *code, const Consumer *c, Expr stage, Expr condition) {
  Ir *ir = code->ir;
  Code first = code_if(code, make2(ir, OP_AND, condition, make_by(ir, OP_EQ, c->b->lane, 0)));
  code_instruction(&first, (Instruction){INSTRUCTION_PHASE_ARRIVE},
                   (Expr[]){barrier_of(c->b, stage, EMPTY)}, 1);
}

static Expr previous_stage(const Consumer *c) {
  return make_cast(c->b->ir, TYPE_INDEX, ring_get(&c->ring, PREVIOUS));
}

static Expr await_stage(Code *code, const Consumer *c) {
  Expr stage = current_stage(code, &c->ring);
  wait_for(code, &c->ring, stage, FULL, PARITY);
  if (is_filled(c->b->plan, false, BY_THREAD_COPY)) run(code, INSTRUCTION_PROXY_FENCE, 0);
  return stage;
}

// A stage is released once the products of the next have started, so that some are always running.
static void pass_on(Code *code, const Consumer *c, Expr stage, Expr has_previous) {
  release(code, c, previous_stage(c), has_previous);
  ring_set(code, &c->ring, PREVIOUS, stage);
  advance(code, &c->ring);
}

// With just two stages, the producer needs each back sooner. And the assembler cannot follow
// products that are still running into a loop over the depth.
static bool releases_at_once(const Plan *plan) {
  return plan->p->inner.count && (plan->stages == 2 || !expr_is_int(plan->passes, 1));
}

static void consume_chain(Code *code, Consumer *c, const Work *work, Expr number, Expr step_tile) {
  Ir *ir = code->ir;
  const Plan *plan = c->b->plan;
  Expr pass_number;
  if (!expr_is_int(plan->passes, 1)) clear_inner_sums(code, c->b, &c->f);
  Code body = code_loop(code, "depth", plan->passes, LOOP_SERIAL, &pass_number);
  if (body.block != code->block) code_last(code)->loop.stays_rolled = true;
  Expr stage = await_stage(&body, c), has_previous = make_by(ir, OP_NE, pass_number, 0);
  c->is_last = pass_at(c->b, work, step_tile, pass_number).is_last;
  multiply_inner(&body, c, stage, pass_number);
  run(&body, INSTRUCTION_GROUP_WAIT, 0);
  pin(&body, c, true);
  if (!releases_at_once(plan)) pin(&body, c, false);
  pass_on(&body, c, stage,
          releases_at_once(plan) ? has_previous
                                 : make2(ir, OP_OR, has_previous, make_by(ir, OP_NE, number, 0)));
  stage = code_let(code, "last", previous_stage(c));
  multiply_outer(code, c, stage, chain_fragments(code, c->b, &c->f, work, step_tile));
  if (!releases_at_once(plan)) return;
  run(code, INSTRUCTION_GROUP_WAIT, 0);
  pin(code, c, false);
  release(code, c, stage, expr_bool(ir, true));
}

// The value of one lane, which tells the assembler that it is the same in all.
static Expr uniform_in_warp(Code *code, Expr index) {
  Ir *ir = code->ir;
  Stmt *s = stmt_new(ir, STMT_SUBGROUP);
  s->subgroup.op = SUBGROUP_SHUFFLE;
  ir_push(ir, &s->exprs, make_cast(ir, TYPE_I32, index));
  ir_push(ir, &s->exprs, expr_int(ir, TYPE_I32, 0));
  s->symbol = symbol_new(ir, "uniform", TYPE_I32, ROLE_VALUE);
  s->symbol->level = code->level;
  s->symbol->range = index->range;
  code_add(code, s);
  return make_cast(ir, TYPE_INDEX, expr_var(ir, s->symbol));
}

static void consume(Code *code, const Block *b, Share share, Expr group) {
  Ir *ir = b->ir;
  const Plan *plan = b->plan;
  Consumer c = {b, start_ring(code, b, 0),
                .first_row = make_by(ir, OP_MUL, group, plan->tile.rows / plan->down)};
  Expr warp = make_by(ir, OP_MOD, uniform_in_warp(code, make_by(ir, OP_DIV, b->thread, WARP)),
                      GROUP_THREADS / WARP),
       number, step_tile;
  Work work;
  Code each = each_work(code, b, share, &work);
  c.f = start_fragments(&each, b, group, warp);
  pin(&each, &c, false);
  if (plan->ring) wait_for_resident(&each, &c.ring, FULL);
  if (is_filled(plan, true, BY_THREAD_COPY)) run(&each, INSTRUCTION_PROXY_FENCE, 0);
  Code body = each_step_tile(&each, &work, &number, &step_tile);
  if (plan->p->inner.count) {
    consume_chain(&body, &c, &work, number, step_tile);
  } else {
    Expr stage = await_stage(&body, &c);
    multiply_outer(&body, &c, stage, NULL);
    run(&body, INSTRUCTION_GROUP_WAIT, 1);
    pass_on(&body, &c, stage, make_by(ir, OP_NE, number, 0));
  }
  if (plan->ring) release(&each, &c, resident_stage(b), expr_bool(ir, true));
  run(&each, INSTRUCTION_GROUP_WAIT, 0);
  pin(&each, &c, false);
  if (!releases_at_once(plan))
    release(&each, &c, previous_stage(&c), make2(ir, OP_LT, work.begin, work.end));
  Expr patch = make2(ir, OP_ADD, make_by(ir, OP_MUL, group, GROUP_THREADS / WARP), warp);
  store_fragments(&each, b, &c.f, &work,
                  make_by(ir, OP_ADD,
                          make_by(ir, OP_MUL, patch, (int64_t)plan->p->outer.count * PATCH_BYTES),
                          plan->patches));
}

// ---- The kernel

// The producer gives the others its registers, unless they have enough.
static void share_registers(const Plan *plan, Code *producer, Code *consumers) {
  enum { STEP = 8, SPARE = 72 };
  const Device *gpu = &plan->p->program->target->gpu;
  int groups = plan->down + 1,
      each = gpu->processor_registers / GROUP_THREADS / groups / STEP * STEP;
  if (plan->registers + SPARE <= each) return;
  int kept = plan->down == 1           ? each
             : needs_all_threads(plan) ? (plan->down == 2 ? 88 : 56)
             : plan->down == 2         ? 40
                                       : 32;
  if (kept == each) return;
  run(producer, INSTRUCTION_GIVE_REGISTERS, kept);
  run(consumers, INSTRUCTION_TAKE_REGISTERS, (each * groups - kept) / plan->down / STEP * STEP);
}

void contract_by_groups(Code *host, const Plan *plan, const Parts *parts, Expr processors) {
  Ir *ir = host->ir;
  const Products *p = plan->p;
  KernelNeeds needs = {p->program->target->gpu.tensor_cores.group_capability, .is_exact = true,
                       .min_blocks = 1,
                       .tensor_maps = symbol_buffer(ir, "maps", TYPE_U64, MEMORY_STACK),
                       .tensor_map_words = plan->maps * TENSOR_MAP_WORDS};
  if (plan->maps) code_allocate(host, needs.tensor_maps, make_index(ir, needs.tensor_map_words));
  vec_each (tile, plan->tiles)
    if (tile->map >= 0)
      encode_tensor_map(host, p, tile->source, tile->lines, needs.tensor_maps, tile->map);
  Share share = {.count = code_let(host, "work", count_work(p, parts, plan->tile))};
  share.blocks = code_let(host, "blocks", make2(ir, OP_MIN, share.count, processors));
  Expr thread;
  Code code =
      code_cooperative_kernel(host, p->def->stage, share.blocks, (plan->down + 1) * GROUP_THREADS,
                              &needs, &share.block, &thread);
  describe_tiles(host, "wgmma", plan->tile, plan->stages);
  Block b = start_block(&code, plan, parts, thread);
  start_barriers(&code, &b);
  Expr group = uniform_in_warp(&code, make_by(ir, OP_DIV, thread, GROUP_THREADS));
  Code consumers, producer = code_if_else(&code, make_by(ir, OP_EQ, group, 0), &consumers);
  share_registers(plan, &producer, &consumers);
  produce(&producer, &b, share);
  consume(&consumers, &b, share, make_by(ir, OP_MAX, make_by(ir, OP_SUB, group, 1), 0));
}
