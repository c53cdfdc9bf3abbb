// Versions for an argument such as [c, x, y] that gives no typical size. Its first dimension is
// taken to be long, so the vectors or threads go along it. If a call has three or four channels
// there, these versions unroll them, and go along the next dimension instead.
#include "compiler/autoschedule/write.h"

enum { TASK_ROWS = 32, TASK_POINTS = 8192, BLOCK_ROWS = 8 };

static bool lies_along_channels(const StageNode *stage) {
  return stage->lane >= 0 && stage->free & AXIS(stage->lane) &&
         stage->dynamic[stage->lane] & DYNAMIC_CHANNELS && stage->free & ~AXIS(stage->lane) &&
         !(stage->free & ~first_axes(stage->node->dimensions));
}

static bool has_channel_versions(const Group *group) {
  const StageNode *root = group->root.body->stage;
  bool on_gpu = group->root.body->device->is_gpu;
  return lies_along_channels(root) && __builtin_popcount(root->free) <= 3 &&
         !group_has_steps(group) && !root->planes &&
         (!group->member_count ||
          (root->node->stages.count == 1 && (on_gpu || group->is_parallel)));
}

static ChannelVersions open_versions(ScheduleBuilder *builder) {
  ChannelVersions versions = {0};
  Estimator e = {builder->graph->ir, builder->graph->pipeline, &builder->graph->rules->guesses};
  for (int channels = 2; channels <= NARROW; channels++) {
    Expr condition = channels_condition(&e, channels);
    if (!condition) continue;
    if (!versions.count) builder->reason = "With no typical size, these may be packed channels.";
    versions.items[versions.count++] =
        builder_apply(builder, (Directive){DIRECTIVE_SPECIALIZE, .values = {condition}});
  }
  return versions;
}

ChannelVersions open_channel_versions(ScheduleBuilder *builder, const Group *group,
                                      const Loops *loops) {
  if (!has_channel_versions(group) || !lies_along_channels(loops->body->stage))
    return (ChannelVersions){0};
  return open_versions(builder);
}

void write_packed_versions(ScheduleBuilder *builder, const Group *group) {
  Estimator e = {builder->graph->ir, builder->graph->pipeline, &builder->graph->rules->guesses};
  bool touches = false;
  vec_each (import, group->imports)
    touches |= node_is_argument(import->node) && may_be_channels(&e, import->node->func);
  if (touches && !lies_along_channels(group->root.body->stage)) open_versions(builder);
}

static void split_as(ScheduleBuilder *builder, const char *loop, const char *outer,
                     const char *inner, double factor, Tail tail) {
  builder_apply(builder, (Directive){DIRECTIVE_SPLIT, .names = {loop, outer, inner},
                                     .values = {builder_number(builder, factor)}, .tail = tail});
}

static void write_version(ScheduleBuilder *builder, const Loops *loops, const char *tile,
                          const char *row) {
  const StageNode *stage = loops->body->stage;
  const Device *device = loops->body->device;
  Axes others = stage->free & ~AXIS(stage->lane), rest = others & (others - 1);
  const char *along = builder_loop(builder, __builtin_ctz(others));
  const char *down = rest ? builder_loop(builder, __builtin_ctz(rest)) : NULL;
  Names order = {0}, steps = {0}, spread = {0}, tiles = {0};
  each_axis (a, stage->ordered & ~stage->varying) names_add(&steps, builder_loop(builder, (int)a));
  const char *each = builder_fresh_name(builder, "channel", ""),
             *all = builder_fresh_name(builder, "channels", "");
  const char *inner = builder_fresh_name(builder, "pixel", ""),
             *outer = builder_fresh_name(builder, "pixels", "");
  split_as(builder, builder_loop(builder, stage->lane), all, each, NARROW, TAIL_GUARD);
  if (device->is_gpu) {
    names_add(&order, each);
    names_join(&order, &steps);
    names_add(&order, all);
    names_add(&spread, tile ? inner : along);
    if (tile) {
      split_as(builder, along, outer, inner, device->subgroups.size * (down ? 1 : BLOCK_ROWS),
               TAIL_AUTO);
      const char *line = builder_fresh_name(builder, "line", ""),
                 *lines = builder_fresh_name(builder, "lines", "");
      if (down) split_as(builder, down, lines, line, BLOCK_ROWS, TAIL_AUTO);
      // The innermost block loop takes the name at which members are computed.
      split_as(builder, outer, tile, outer, 1, TAIL_AUTO);
      names_add(&order, outer);
      names_add(&tiles, tile);
      names_add(&tiles, down ? lines : NULL);
      down = down ? line : NULL;
    }
    names_add(&spread, down);
    names_join(&order, &spread);
  } else {
    split_as(builder, along, outer, inner,
             device->narrow_vector_bytes / (double)loops->body->narrowest, TAIL_AUTO);
    names_join(&order, &(Names){{inner, each}, 2});
    names_join(&order, &steps);
    names_join(&order, &(Names){{all, outer}, tile && !down ? 1 : 2});
    if (tile) {
      split_as(builder, down ? down : outer, tile, row,
               down ? TASK_ROWS : TASK_POINTS / LONGEST_PACKED, TAIL_GUARD);
      names_add(&order, row);
      names_add(&tiles, tile);
    }
  }
  names_join(&order, &tiles);
  builder_reorder(builder, &order);
  builder_mark(builder, DIRECTIVE_UNROLL, &(Names){{each}, 1});
  builder_mark(builder, device->is_gpu ? DIRECTIVE_GPU_THREADS : DIRECTIVE_VECTORIZE,
               device->is_gpu ? &spread : &(Names){{inner}, 1});
  builder_mark(builder, device->is_gpu ? DIRECTIVE_GPU_BLOCKS : DIRECTIVE_PARALLEL, &tiles);
}

void write_channel_versions(ScheduleBuilder *builder, const ChannelVersions *versions,
                            const Loops *loops, const char *tile, const char *row) {
  for (int i = 0; i < versions->count; i++) {
    ScheduleBuilder inside = {builder->graph, builder->stage, .version = versions->items[i]};
    write_version(&inside, loops, tile,
                  tile && !row ? builder_fresh_name(&inside, "line", "") : row);
  }
}
