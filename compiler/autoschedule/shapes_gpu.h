// What cost_gpu.c needs of a kernel's shape.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_SHAPES_GPU_H
#define WEFT_COMPILER_AUTOSCHEDULE_SHAPES_GPU_H

#include "compiler/autoschedule/model.h"

int list_gpu_knobs(const Model *model, const Group *group, Knob *knobs);
void set_gpu_shape(Model *model, Group *group, const int *knobs);
// Picks a member's register tiles, and rounds its box up to them.
void fit_member(Model *model, Group *group, Member *member);
bool is_in_registers(const Group *group, const Member *member);
// The threads that the root needs.
double block_threads(const Group *group);
// Lowering enlarges a block by up to a half, if a member then needs one round and not two.
double grown_threads(double threads, double count);

static inline const Device *gpu_of(const Model *model) { return &model->graph->target->gpu; }

#endif
