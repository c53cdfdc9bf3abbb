// Vectors of spots along one group, for packing operands and storing results on a CPU.
//
// Finding several modes from a flat index takes divisions. So that is done once for a tile, into a
// table. It has an entry for each vector if the group has runs, and else for each lane.
#include "lowering/contract/cpu/plan.h"

static bool is_by_lane(const Runs *runs) {
  return !group_has_runs(runs->p, runs->group, runs->lanes);
}

Runs find_runs(Code *code, const Plan *plan, const Tile *tile, ModeGroup group, int width) {
  Ir *ir = plan->ir;
  int run = plan->run[group], modes = plan->p->groups[group].count;
  Runs runs = {plan->p, group, tile->first[group], width, run > 1 && run < width ? run : width};
  if (modes < 2) return runs;
  int each = is_by_lane(&runs) ? 1 : runs.lanes;
  Expr values[MAX_MODES + 1], entry;
  for (int m = 0; m <= modes; m++) values[m] = expr_int(ir, TYPE_I32, 0);
  runs.table = code_array(code, "modes", values, modes + is_by_lane(&runs),
                          make_index(ir, (plan->most[group] + width) / each), MEMORY_STACK);
  Expr entries = make_by(ir, OP_MUL, count_of(ir, tile->count[group], width), width / each);
  Code body = code_loop(code, "entry", entries, LOOP_SERIAL, &entry);
  Spot spot = spot_at(&body, plan->p, (Spot){0}, group, offset_by(ir, runs.first, entry, each));
  for (int m = 0; m < modes; m++) values[m] = spot.at[group][m];
  values[modes] = without_likely(ir, spot.exists[group]);
  array_write(&body, runs.table, entry, values);
  return runs;
}

static void look_up(Code *code, const Runs *runs, Expr entry, Spot *spot) {
  Ir *ir = code->ir;
  ModeList modes = runs->p->groups[runs->group];
  Expr *values = array_read(ir, runs->table, entry);
  for (int m = 0; m < modes.count; m++)
    spot->at[runs->group][m] =
        code_let(code, modes.items[m].var->name,
                 make_cast(ir, TYPE_INDEX, make_by(ir, OP_MAX, values[m], 0)));
  if (is_by_lane(runs))
    spot->exists[runs->group] =
        code_let(code, "exists", make_by(ir, OP_NE, values[modes.count], 0));
}

Code each_lane(Code *code, const Runs *runs, Expr number, Spot *spot, Expr *lane) {
  Ir *ir = code->ir;
  const Products *p = runs->p;
  int vectors = runs->width / runs->lanes;
  Expr vector, offset;
  Code outer = code_loop(code, "run", make_index(ir, vectors), LOOP_SERIAL, &vector);
  Expr entry = offset_by(ir, vector, number, vectors);
  Expr flat = offset_by(ir, runs->first, entry, runs->lanes);
  if (!runs->table.count)
    *spot = spot_at(&outer, p, *spot, runs->group, flat);
  else if (!is_by_lane(runs))
    look_up(&outer, runs, entry, spot);
  Code phase = code_stage_phase(&outer, p->def->stage);
  Code body = code_loop(&phase, "lane", make_index(ir, runs->lanes), LOOP_VECTOR, &offset);
  if (is_by_lane(runs))
    look_up(&body, runs, offset_by(ir, offset, entry, runs->lanes), spot);
  else
    *spot = spot_in_run(&body, p, *spot, runs->group, flat, offset, runs->lanes);
  *lane = offset_by(ir, offset, vector, runs->lanes);
  return body;
}
