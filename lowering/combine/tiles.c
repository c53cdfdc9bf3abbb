// A GPU thread's points of a tile. It loads them all at once, summarises each run of neighbours,
// and once it knows the state before a run, takes that through the run's steps.
#include "lowering/combine/team.h"

Tile code_tile(Code *code, const Team *t, Array held) {
  const Fold *f = t->fold;
  ExprList kept = {0};
  for (int i = 0; i < f->summary_size; i++)
    if (!term_is_cheap(f, i)) ir_push(f->ir, &kept, f->combiner->identity.items[i]);
  return (Tile){t, .held = held,
                .terms = code_array(code, "terms", kept.items, kept.count,
                                    make_index(f->ir, thread_points(t)), MEMORY_REGISTER)};
}

static const bool *choose_terms(const Fold *f, bool cheap) {
  bool *chosen = ir_array(f->ir, bool, f->summary_size);
  for (int i = 0; i < f->summary_size; i++) chosen[i] = term_is_cheap(f, i) == cheap;
  return chosen;
}

void load_tile(Code *code, Tile *tile, const Place *places, bool with_old_values) {
  const Fold *f = tile->team->fold;
  const bool *costly = choose_terms(f, false);
  tile->places = places;
  Code phase = code_phase(code, f);
  for (int i = 0; i < thread_points(tile->team); i++) {
    if (with_old_values) array_set(&phase, tile->held, i, old_value_at(&phase, f, places[i]));
    Expr *terms = terms_at(&phase, f, places[i], tile->held, make_index(f->ir, i), costly);
    for (int k = 0, kept = 0; k < f->summary_size; k++)
      if (costly[k]) terms[kept++] = terms[k];
    array_set(&phase, tile->terms, i, terms);
  }
}

static Expr *terms_of(Code *code, const Tile *tile, int point) {
  const Fold *f = tile->team->fold;
  Expr *terms = terms_at(code, f, tile->places[point], tile->held, make_index(f->ir, point),
                         choose_terms(f, true));
  Expr *kept = array_get(f->ir, tile->terms, point);
  for (int k = 0; k < f->summary_size; k++)
    if (!terms[k]) terms[k] = *kept++;
  return terms;
}

static Expr *summarise_run(Code *code, const Tile *tile, int line, int run) {
  const Fold *f = tile->team->fold;
  Ir *ir = f->ir;
  const Expr *sum = f->identity;
  for (int step = 0;; step++) {
    int point = point_number(tile->team, line, run, step);
    Expr *next = cast_all(ir, terms_of(code, tile, point), f->identity, f->summary_size);
    if (step) next = combiner_join(ir, f->combiner, sum, next);
    next =
        select_all(ir, place_is_in(f, tile->places[point], f->updated), next, sum, f->summary_size);
    if (step == f->along.vector - 1) return next;
    sum = code_let_all(code, "summary", next, f->summary_size);
  }
}

Prefixes summarise_tile(Code *code, const Tile *tile) {
  const Fold *f = tile->team->fold;
  ExprList runs = {0};
  for (int i = 0; i < f->along.unrolled * f->across.vector; i++) {
    Expr *sum = summarise_run(code, tile, i % f->across.vector, i / f->across.vector);
    for (int k = 0; k < f->summary_size; k++) ir_push(f->ir, &runs, sum[k]);
  }
  return team_prefixes(code, tile->team, runs.items);
}

Expr *take_run(Code *code, const Tile *tile, int line, int run, const Expr *state, bool keeps) {
  const Fold *f = tile->team->fold;
  Expr *after = cast_all(f->ir, state, f->state, f->state_size);
  for (int step = 0; step < f->along.vector; step++) {
    int point = point_number(tile->team, line, run, step);
    after = apply_step(code, f, tile->places[point], terms_of(code, tile, point), after,
                       keeps ? tile->held : (Array){0}, make_index(f->ir, point));
  }
  return after;
}
