// Keeps, for each body, the register tiles that are worth trying.
#include "compiler/autoschedule/model.h"

#include <string.h>

// A larger tile must be this much cheaper for each point. On a GPU, a few rows that save little
// still make for taller tiles, with less halo.
static const double WORTH_IT = 0.95, WORTH_IT_FOR_ROWS = 0.998;

TileSize single_point(void) {
  TileSize size;
  memset(size.along, 1, sizeof size.along);
  return size;
}

TileSize whole_narrow_axes(const StageNode *stage) {
  TileSize size = single_point();
  int points = 1;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != stage->lane && stage_extent(stage, a) <= NARROW && points <= NARROW)
      points *= size.along[a] = (uint8_t)stage_extent(stage, a);
  return size;
}

static bool count_tile(Model *model, Body *body, const TileSize *size, RegisterTile *reg_tile) {
  *reg_tile = (RegisterTile){.points = 1};
  for (int a = 0; a < MAX_DIMENSIONS; a++) reg_tile->points *= reg_tile->size[a] = size->along[a];
  model->effort += 3 * body->footprints.count + body->invariants.count + 6;
  return reg_tile->is_usable = model->machine->count_register_tile(model, body, reg_tile);
}

static const RegisterTile *keep(Model *model, Body *body, const RegisterTile *reg_tile) {
  vec_push(model->arena, &body->counted, arena_copy(model->arena, reg_tile, sizeof *reg_tile));
  return vec_last(body->counted);
}

const RegisterTile *register_tile_of(Model *model, Body *body, const TileSize *size) {
  vec_each (known, body->counted)
    if (!memcmp((*known)->size, size->along, sizeof size->along)) return *known;
  RegisterTile reg_tile;
  count_tile(model, body, size, &reg_tile);
  return keep(model, body, &reg_tile);
}

static bool is_random(const Model *model) {
  return model->variation && model->variation->is_random;
}

// Whether some version has the channels of an argument innermost, and this tile takes only some.
static bool splits_channels(const Access *access, const TileSize *size, const StageNode *stage,
                            bool on_gpu) {
  const Node *node = access->node;
  // A GPU's threads would each write part of a pixel, and blocks far apart the rest.
  bool is_packed = node->dense >= 0 && span_extent(node->region[node->dense]) <= NARROW && on_gpu;
  int channels = is_packed ? node->dense : node->packable;
  if (!node_is_argument(node) || channels < 0 || stage->lane < 0 ||
      (size->along[stage->lane] == 1 && !is_packed))
    return false;
  each_axis (a, index_axes(&access->index[channels]) & stage->free)
    if ((int)a != stage->lane && size->along[a] < least(stage_extent(stage, a), NARROW))
      return true;
  return false;
}

void offer_register_tile(Model *model, Body *body, const TileSize *size) {
  const StageNode *stage = body->stage;
  RegisterTile reg_tile;
  if (splits_channels(&stage->write, size, stage, body->device->is_gpu)) return;
  // Chunks that shared a loop would each run all their steps, however few a small call has.
  const Symbol *chunk = map_get(&model->graph->rules->chunks, stage->node->func);
  if (chunk && body->has_loops && !stage->node->copy_for)
    for (int d = chunk->dimension; d < stage->node->dimensions; d++)
      if (size->along[d] > 1) return;
  if (!count_tile(model, body, size, &reg_tile) && body->reg_tiles.count) return;
  bool is_column = body->device->is_gpu && (stage->lane < 0 || size->along[stage->lane] == 1);
  double cost = reg_tile.cycles / reg_tile.points / (is_column ? WORTH_IT_FOR_ROWS : WORTH_IT);
  vec_each (entry, body->reg_tiles) {
    const RegisterTile *known = *entry;
    bool is_within = true;
    for (int a = 0; a < MAX_DIMENSIONS; a++) is_within &= known->size[a] <= reg_tile.size[a];
    if (is_within && (known->points == reg_tile.points ||
                      (known->cycles / known->points <= cost && !is_random(model))))
      return;
  }
  const RegisterTile *kept = keep(model, body, &reg_tile);
  vec_push(model->arena, &body->reg_tiles, kept);
}

void offer_unrolled(Model *model, Body *body, TileSize size, const uint8_t *factors) {
  const StageNode *stage = body->stage;
  offer_register_tile(model, body, &size);
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS) & ~AXIS(stage->lane)) {
    double extent = stage_extent(stage, a);
    if (size.along[a] > 1 || extent <= NARROW) continue;
    // Choices fold along a whole axis, or a whole period.
    bool may_be_whole = extent <= LONGEST_PACKED && is_fixed(stage->dynamic[a]);
    const uint8_t *listed = factors;
    for (int factor = 2; factor <= LONGEST_PACKED && factor <= extent; factor++) {
      bool is_listed = factor == *listed;
      listed += is_listed;
      if (!is_listed && factor != body->period[a] && !(may_be_whole && factor == extent)) continue;
      TileSize unrolled = size;
      unrolled.along[a] = (uint8_t)factor;
      offer_register_tile(model, body, &unrolled);
    }
  }
}

// One with vectors, if there is any, and more often a small one.
static const RegisterTile *random_tile(const Model *model, const Body *body) {
  const RegisterTile *chosen = body->reg_tiles.items[0];
  int lane = body->stage->lane;
  for (int i = 0, drawn = 0; i < 20 && drawn < 2; i++) {
    uint64_t draw = random_draw(model, hash_mix(body->stage->signature, (uint64_t)i));
    const RegisterTile *next = body->reg_tiles.items[draw % (uint64_t)body->reg_tiles.count];
    if (!body->device->is_gpu && lane >= 0 && next->size[lane] == 1) continue;
    if (!drawn++ || next->points < chosen->points) chosen = next;
  }
  return chosen;
}

void list_register_tiles(Model *model, Body *body) {
  const StageNode *stage = body->stage;
  const Decision *planned =
      model->fixed ? plan_find(model->fixed, stage_key(model->arena, stage)) : NULL;
  TileSize size = single_point();
  for (int a = 1; planned && a < planned->count; a++)
    size.along[a - 1] = (uint8_t)most(planned->values[a], 1);
  const RegisterTile *first = register_tile_of(model, body, &size);
  vec_push(model->arena, &body->reg_tiles, first);
  if (planned || stage->lane < 0 || stage->is_scheduled || body->is_too_large || body->prints)
    return;
  model->machine->list_register_tiles(model, body);
  if (!is_random(model)) return;
  body->reg_tiles.items[0] = random_tile(model, body);
  body->reg_tiles.count = 1;
}
