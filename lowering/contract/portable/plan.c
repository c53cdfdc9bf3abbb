// Chooses a block's tile. It starts from the largest that pays, or from the one that was asked for,
// and halves sides until the sums fit in registers and the factors in shared memory.
#include "lowering/contract/portable/block.h"

#include "ir/analysis/range.h"

enum {
  THREADS = 128,
  LEAST_THREADS = 32,
  LEAST_SIDE = 16,
  USUAL_SIDE = 128,
  LONGEST_SIDE = 256,
  LEAST_POINTS = 1024,      // A matrix for each subgroup.
  SMALL_POINTS = 4096,      // Smaller tiles cost more than the idle processors that they would use.
  LINE_BYTES = 128,         // Of a tile's steps, at best.
  MOST_FETCHED_BYTES = 256, // In a thread's registers.
  CHAIN_SIDE = 64,
  LEAST_CHAIN_STEPS = 32,
  MOST_LINKS = 32, // A thread's inner sums, each of which has code of its own.
};

static int side_for(int64_t wanted, int most) {
  int side = LEAST_SIDE;
  while (side < wanted && side < most) side *= 2;
  return side;
}

static int choose_side(const Products *p, ModeGroup group, int asked, int usual) {
  return asked ? side_for(asked, LONGEST_SIDE) : side_for(typical_size(p, group), usual);
}

static bool halve(int *side, int least) {
  if (*side <= least) return false;
  *side /= 2;
  return true;
}

static int points_of(const Plan *plan) { return plan->tile.rows * plan->tile.columns; }
static int least_points(const Plan *plan) { return LEAST_POINTS * plan->threads / THREADS; }

// Keeps the factors of the rows and those of the columns about equally many.
static bool halve_points(const Products *p, Plan *plan) {
  TileShape *tile = &plan->tile;
  int excess = 0;
  vec_each (o, p->operands)
    excess += (*o)->lines == GROUP_ROWS      ? tile->rows
              : (*o)->lines == GROUP_COLUMNS ? -tile->columns
                                             : 0;
  int *first = excess >= 0 ? &tile->rows : &tile->columns,
      *second = excess >= 0 ? &tile->columns : &tile->rows;
  return points_of(plan) > least_points(plan) &&
         (halve(first, LEAST_SIDE) || halve(second, LEAST_SIDE));
}

// ---- What a plan takes

static int bytes_of(Tile tile) { return tile_size(tile) * type_bytes(tile.type); }

static int tile_bytes(const Plan *plan, const Product *products, int count) {
  Feeds feeds = list_feeds(plan, products, count);
  int bytes = 0;
  for (int i = 0; i < feeds.count; i++) bytes += bytes_of(feeds.items[i].tile) * plan->stages;
  return bytes;
}

static int fetched_bytes(const Products *p, const Plan *plan) {
  Feeds feeds = list_feeds(plan, p->outer.items, p->outer.count);
  int bytes = 0;
  // A computed chunk takes more registers, and much more code.
  for (const Feed *f = feeds.items; f < feeds.items + feeds.count; f++)
    bytes += f->chunks * CHUNK_BYTES * (f->source->kind == SOURCE_COMPUTED ? 2 : 1);
  return bytes;
}

static int loop_bytes(const Products *p, const Plan *plan) {
  int bytes = tile_bytes(plan, p->outer.items, p->outer.count), chained = 0;
  if (!p->inner.count) return bytes;
  vec_each (product, p->outer) chained += bytes_of(factor_tile(plan, product, 0));
  int inner = p->inner.count * bytes_of((Tile){TYPE_F32, plan->tile.rows, plan->tile.steps});
  bytes += (int)max64(inner, chained);
  return bytes + tile_bytes(plan, p->inner.items, p->inner.count) +
         (plan->threads + plan->tile.rows) * type_bytes(TYPE_F32);
}

static int result_bytes(const Products *p, const Plan *plan) {
  Sums sums = arrange_sums(p, plan, false);
  return sums.count * bytes_of(bands_tile(&sums, 0, 1)) +
         (p->accumulators.count - sums.count) * plan->threads * type_bytes(TYPE_F32);
}

// ---- Choosing

static int least_steps(const Products *p, const Multiplier *multiplier, const Product *product) {
  const Device *gpu = &p->program->target->gpu;
  int steps = device_matrix_steps(gpu, product->operands[0]->value->type);
  return (int)max64(multiplier->has_matrices ? steps : 0, LEAST_SIDE);
}

static double count_tiles(const Products *p, const Plan *plan) {
  int64_t rows = (typical_size(p, GROUP_ROWS) - 1) / plan->tile.rows + 1,
          columns = (typical_size(p, GROUP_COLUMNS) - 1) / plan->tile.columns + 1;
  return (double)typical_size(p, GROUP_BATCH) * (double)(rows * columns);
}

static void choose_points(const Products *p, Plan *plan, int most_sums) {
  TileShape *tile = &plan->tile;
  int most = plan->threads * most_sums / p->outer.count;
  // Each tile of a chain's columns computes the inner products again.
  while (p->inner.count && points_of(plan) > most && halve(&tile->rows, 2 * LEAST_SIDE)) {
  }
  while (points_of(plan) > most && halve_points(p, plan)) {
  }
  while (!p->asked.rows && !p->inner.count && points_of(plan) > SMALL_POINTS &&
         count_tiles(p, plan) < p->program->target->gpu.rates.processors && halve_points(p, plan)) {
  }
  while (points_of(plan) < least_points(plan))
    *(tile->rows < tile->columns ? &tile->rows : &tile->columns) *= 2;
}

static void plan_product(const Products *p, Plan *plan, int room) {
  TileShape *tile = &plan->tile;
  int least = least_steps(p, plan->outer, p->outer.items);
  int usual = LINE_BYTES / type_bytes(factor_tile(plan, p->outer.items, 0).type);
  tile->steps = (int)max64(choose_side(p, GROUP_STEPS, p->asked.steps, usual), least);
  // Matrices gain more from longer tiles than from a second copy.
  plan->stages = p->asked.stages             ? (int)min64(p->asked.stages, 2)
                 : plan->outer->has_matrices ? 1
                                             : 2;
  choose_points(p, plan, plan->outer->most_sums);
  while (result_bytes(p, plan) > room && halve_points(p, plan)) {
  }
  while (!p->asked.steps && fetched_bytes(p, plan) > MOST_FETCHED_BYTES &&
         halve(&tile->steps, least)) {
  }
  while (loop_bytes(p, plan) > room &&
         (halve(&tile->steps, least) || halve(&plan->stages, 1) || halve_points(p, plan))) {
  }
}

// Each thread needs some steps of a row, and each subgroup a matrix of inner sums.
static bool halve_links(Plan *plan, int *side, int least) {
  return plan->tile.rows * plan->tile.steps > least_points(plan) && halve(side, least);
}

static bool halve_rows(Plan *plan) {
  return points_of(plan) > least_points(plan) && halve_links(plan, &plan->tile.rows, LEAST_SIDE);
}

static void plan_chain(const Products *p, Plan *plan, int room) {
  TileShape *tile = &plan->tile;
  int least_depth = least_steps(p, plan->inner, p->inner.items);
  tile->rows = (int)min64(tile->rows, p->asked.rows ? plan->threads : CHAIN_SIDE);
  tile->steps =
      (int)max64(choose_side(p, GROUP_STEPS, p->asked.steps, CHAIN_SIDE), LEAST_CHAIN_STEPS);
  plan->depth = (int)max64(side_for(typical_size(p, GROUP_DEPTH), USUAL_SIDE), least_depth);
  plan->stages = 1;
  // The inner sums need registers too.
  choose_points(p, plan, plan->outer->most_sums / 2);
  while (tile->rows * tile->steps < least_points(plan)) tile->rows *= 2;
  while (tile->rows * tile->steps * p->inner.count > MOST_LINKS * plan->threads &&
         (halve_links(plan, &tile->steps, LEAST_CHAIN_STEPS) || halve_rows(plan))) {
  }
  while (max64(loop_bytes(p, plan), result_bytes(p, plan)) > room) {
    if (halve_links(plan, &tile->steps, LEAST_CHAIN_STEPS) || halve(&plan->depth, 2 * LEAST_SIDE) ||
        halve_rows(plan) || halve(&plan->depth, least_depth))
      continue;
    if (tile->rows == LEAST_SIDE && tile->steps > LEAST_CHAIN_STEPS) {
      tile->rows *= 2;
      tile->steps /= 2;
    } else if (points_of(plan) == least_points(plan) || !halve(&tile->columns, LEAST_SIDE)) {
      return;
    }
  }
}

// False if its threads' smallest tile does not fit. It chooses the threads unless they are set.
static bool complete_plan(const Products *p, Plan *plan, int room) {
  plan->tile.rows = choose_side(p, GROUP_ROWS, p->asked.rows, USUAL_SIDE);
  plan->tile.columns = choose_side(p, GROUP_COLUMNS, p->asked.columns, USUAL_SIDE);
  if (!plan->threads) {
    bool is_large = !p->inner.count && p->asked.rows &&
                    points_of(plan) * p->outer.count > THREADS * plan->outer->most_sums;
    plan->threads = is_large ? 2 * THREADS : THREADS;
  }
  (p->inner.count ? plan_chain : plan_product)(p, plan, room);
  return max64(loop_bytes(p, plan), result_bytes(p, plan)) <= room;
}

// Matrices take factors that all have one narrow type.
static const Multiplier *multiplier_for(const Product *products, int count) {
  Type type = count ? products->operands[0]->value->type : TYPE_F32;
  bool fits = type.bits < 32;
  for (int i = 0; i < 2 * count; i++)
    fits &= type_equal(products[i / 2].operands[i % 2]->value->type, type) &&
            type_is_float(products[i / 2].sum->type) == type_is_float(type);
  return fits ? &matrix_multiplier : &scalar_multiplier;
}

Plans choose_plans(const Products *p, const TileSource *sources) {
  const Device *gpu = &p->program->target->gpu;
  const Plan plain = {sources, .outer = &scalar_multiplier, .inner = &scalar_multiplier};
  Plans plans = {{sources, .outer = multiplier_for(p->outer.items, p->outer.count),
                  .inner = multiplier_for(p->inner.items, p->inner.count)},
                 plain};
  if (gpu->features[DEVICE_MATRICES] != SUPPORT_NONE &&
      (plans.best.outer->has_matrices || plans.best.inner->has_matrices) &&
      complete_plan(p, &plans.best, gpu->matrices.shared_bytes)) {
    plans.fallback.threads = plans.best.threads;
    if (complete_plan(p, &plans.fallback, gpu->shared.oldest_bytes)) return plans;
  }
  plans = (Plans){plain};
  if (complete_plan(p, &plans.best, gpu->shared.oldest_bytes)) return plans;
  // This has room for any number of products.
  plans.best.tile = (TileShape){LEAST_SIDE, LEAST_SIDE, LEAST_SIDE};
  plans.best.depth = LEAST_SIDE;
  plans.best.stages = 1;
  plans.best.threads = LEAST_THREADS;
  return plans;
}
