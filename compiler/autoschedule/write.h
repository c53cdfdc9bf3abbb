// Helpers for writing a group, once its shape is chosen, as directives.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_WRITE_H
#define WEFT_COMPILER_AUTOSCHEDULE_WRITE_H

#include "compiler/autoschedule/model.h"

// Applies directives to one stage.
typedef struct ScheduleBuilder {
  const Graph *graph;
  Stage *stage;
  const char *reason;       // The comment that `-e schedule` prints with the next directive.
  const Directive *version; // The `specialize` whose block they go in, or null.
} ScheduleBuilder;

typedef struct Names {
  const char *items[MAX_LOOPS];
  int count;
} Names;

void names_add(Names *names, const char *name);
void names_join(Names *names, const Names *more);

// Applies a directive to the builder's stage or its function.
const Directive *builder_apply(ScheduleBuilder *builder, Directive directive);
Expr builder_number(const ScheduleBuilder *builder, double value);
// The name of an axis's loop, which has not been split.
const char *builder_loop(const ScheduleBuilder *builder, int axis);
// A name that no loop has yet, made from `stem` and `ending`.
const char *builder_fresh_name(const ScheduleBuilder *builder, const char *stem,
                               const char *ending);
// The outer loop keeps the name. Returns the inner one's.
const char *builder_split(ScheduleBuilder *builder, const char *loop, const char *ending,
                          double factor, Tail tail);
// The inner loop keeps the name. Returns the outer one's, which no update of the function has.
const char *builder_split_outer(ScheduleBuilder *builder, const char *loop, double factor,
                                Tail tail);
void builder_unroll(ScheduleBuilder *builder, const char *loop, double factor);
void builder_mark(ScheduleBuilder *builder, DirectiveKind kind, const Names *loops);
void builder_reorder(ScheduleBuilder *builder, const Names *order);
// Fuses loops from `first` on into one, and shortens the list to match.
void builder_fuse(ScheduleBuilder *builder, Names *loops, int first);

// Null if there is nothing to write for the stage.
Stage *stage_to_write(const StageNode *stage);
// Splits off a stage's register tile. Adds the new inner loop along the lane axis to `vector`, and
// the other inner loops to `unrolled`.
void split_register_tile(ScheduleBuilder *builder, const Loops *loops, const char *const *names,
                         bool splits_lane, Names *vector, Names *unrolled);
// Adds a stage's ordered loops to `inner`, or to `outer` if staged operands are computed in them.
void split_steps(ScheduleBuilder *builder, const Group *group, const Loops *loops,
                 const char *const *names, Names *inner, Names *outer);
// Says why a member is where it is.
const char *member_reason(const Graph *graph, const Member *member);
// Orders a function's storage as the model assumed.
void write_layout(const Graph *graph, const Node *node);
// Starts a stage's loops where their indices and choices are regular.
void write_alignment(ScheduleBuilder *builder, const Loops *loops);
// Specialises the root stage for the facts that the group gains by.
void write_versions(ScheduleBuilder *builder, const Group *group);
// Likewise a stage whose loops a strategy has scheduled.
void write_given_versions(Model *model, StageNode *stage);
// Where a member's unrolling should go, after its other directives: into the version for typical
// sizes, if only those unroll what is inlined into it.
ScheduleBuilder in_typical_version(ScheduleBuilder *builder, const Group *group,
                                   const Loops *loops);

// channels.c
typedef struct ChannelVersions {
  const Directive *items[NARROW];
  int count;
} ChannelVersions;
// Call this before a stage's other directives. It opens the versions in which a lane axis that was
// taken to be long turns out to be packed channels.
ChannelVersions open_channel_versions(ScheduleBuilder *builder, const Group *group,
                                      const Loops *loops);
// Call this after them. The root's loops get the names at which members are computed; a member
// gives null for both.
void write_channel_versions(ScheduleBuilder *builder, const ChannelVersions *versions,
                            const Loops *loops, const char *tile, const char *row);
// The same conditions, for a group that has its lanes along another axis and just gains dense
// reads.
void write_packed_versions(ScheduleBuilder *builder, const Group *group);

#endif
