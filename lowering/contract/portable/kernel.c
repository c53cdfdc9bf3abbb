// A contraction on any GPU: one kernel, with a version for the devices that have matrices.
//
// The versions have the same grid but their own tiles, so a block of the plain one may take
// several.
#include "lowering/contract/portable/block.h"
#include "lowering/contract/stages.h"

#include "ir/analysis/range.h"

enum { RESIDENT_BLOCKS = 2 }; // On each multiprocessor.

// So that the chunks that threads fetch along the steps or the depth stay within one mode. A mode
// that would grow by more than a third is left alone.
static Products with_whole_chunks(const Products *p) {
  Products padded = *p;
  vec_each (entry, p->operands) {
    const Operand *o = *entry;
    if (o->is_chained) continue;
    int64_t length = chunk_length(o->value->type), size = p->groups[o->summed].items->typical;
    if (3 * floor_mod(-size, length) <= size) pad_group(&padded, o->summed, (int)length);
  }
  return padded;
}

static TileSource *choose_sources(const Products *p) {
  TileSource *sources = ir_array(p->ir, TileSource, p->operands.count);
  bool has_matrices = p->program->target->gpu.features[DEVICE_MATRICES] != SUPPORT_NONE;
  for (int i = 0; i < p->operands.count; i++) {
    const Operand *o = p->operands.items[i];
    Type type = o->value->type;
    sources[i] = (TileSource){o, type, .is_transposed = o->dense == o->lines};
    if (o->is_chained) continue;
    TileSource viewed = choose_source(p, o, type);
    // Only matrices are fast enough to repay a pass that packs the operand in every call.
    if (viewed.kind != SOURCE_COMPUTED && (!viewed.is_packed || (has_matrices && type.bits < 32)))
      sources[i] = viewed;
  }
  return sources;
}

Expr portable_parts(const Products *p) {
  Products padded = with_whole_chunks(p);
  int64_t resident = RESIDENT_BLOCKS * (int64_t)p->program->target->gpu.rates.processors;
  return count_parts(&padded, choose_plans(&padded, choose_sources(&padded)).best.tile,
                     make_index(p->ir, resident));
}

static void do_work(Code code, Block b, Expr index) {
  b.work = work_at(&code, b.p, b.parts, b.plan.tile, index);
  (b.p->inner.count ? compute_chain : compute_product)(&code, &b);
}

void contract_portably(Code *host, const Products *p, const Parts *parts) {
  Ir *ir = p->ir;
  Products padded = with_whole_chunks(p);
  TileSource *sources = choose_sources(&padded);
  Code scope = code_scope(host);
  for (int i = 0; i < p->operands.count; i++) open_view(&scope, &padded, &sources[i]);
  Plans plans = choose_plans(&padded, sources);
  Block b = {&padded, ir, &p->program->target->gpu, parts, plans.best};
  Expr blocks = count_work(b.p, parts, b.plan.tile), block, nth;
  Code code = code_cooperative_kernel(&scope, p->def->stage, blocks, b.plan.threads, NULL, &block,
                                      &b.thread);
  describe_tiles(&scope, plans.fallback.threads ? "matrices, if there are any" : "shared tiles",
                 b.plan.tile, b.plan.stages);
  if (!plans.fallback.threads) {
    do_work(code, b, block);
    return;
  }
  Code without, with = code_if_feature(&code, DEVICE_MATRICES, &without);
  do_work(with, b, block);
  b.plan = plans.fallback;
  // Its work is at `block`, and then at every `blocks` further on.
  Expr later =
      make2(ir, OP_SUB, count_work(b.p, parts, b.plan.tile), make_by(ir, OP_ADD, block, 1));
  Code each =
      code_loop(&without, "work", whole_quotient(ir, make2(ir, OP_ADD, later, blocks), blocks),
                LOOP_SERIAL, &nth);
  do_work(each, b, make2(ir, OP_ADD, block, make2(ir, OP_MUL, nth, blocks)));
}
