// A GPU thread's points of a tile. It loads them all at once, summarises each run of neighbours,
// and once it knows the state before a run, takes that through the run's steps.
#include "lowering/combine/team.h"

enum { WORD = 32 };

// A point needs its old value only if the update does not cover it, and its terms only if it does.
// So the two can share a register, unless a term is worked out from the old value.
static int term_to_hold(const Fold *f, Array held) {
  int found = -1;
  for (int i = f->summary_size - 1; i >= 0 && held.count == 1; i--) {
    Expr term = f->terms[i];
    if (term_is_cheap(f, i) && term->has & HAS_CALL) return -1;
    if (!term_is_cheap(f, i) && type_equal(term->type, held.buffers[0]->element)) found = i;
  }
  return found;
}

Tile code_tile(Code *code, const Team *t, Array held) {
  const Fold *f = t->fold;
  Tile tile = {t, .held = held, .held_term = term_to_hold(f, held)};
  ExprList kept = {0};
  for (int i = 0; i < f->summary_size; i++)
    if (!term_is_cheap(f, i) && i != tile.held_term) ir_push(f->ir, &kept, f->terms[i]);
  tile.terms = code_array(code, "terms", kept.items, kept.count,
                          make_index(f->ir, thread_points(t)), MEMORY_REGISTER);
  tile.covered =
      code_array(code, "covered", (Expr[]){expr_int(f->ir, TYPE_U32, 0)}, 1,
                 make_index(f->ir, (thread_points(t) + WORD - 1) / WORD), MEMORY_REGISTER);
  return tile;
}

static Expr is_covered(const Tile *tile, int point) {
  Ir *ir = tile->team->fold->ir;
  Expr word = array_get(ir, tile->covered, point / WORD)[0];
  return make_by(ir, OP_NE, make_by(ir, OP_AND, word, 1U << point % WORD), 0);
}

static void note_covered(Code *code, const Tile *tile) {
  const Fold *f = tile->team->fold;
  Ir *ir = f->ir;
  for (int first = 0, end = thread_points(tile->team); first < end; first += WORD) {
    Expr zero = expr_int(ir, TYPE_U32, 0), word = zero;
    for (int i = first; i < end && i < first + WORD; i++)
      word = make2(ir, OP_OR, word,
                   make3(ir, OP_SELECT, place_is_in(f, tile->places[i], f->updated),
                         expr_int(ir, TYPE_U32, 1U << i % WORD), zero));
    array_set(code, tile->covered, first / WORD, &word);
  }
}

static const bool *choose_terms(const Fold *f, bool cheap) {
  bool *chosen = ir_array(f->ir, bool, f->summary_size);
  for (int i = 0; i < f->summary_size; i++) chosen[i] = term_is_cheap(f, i) == cheap;
  return chosen;
}

void load_tile(Code *code, Tile *tile, const Place *places, bool with_old_values) {
  const Fold *f = tile->team->fold;
  Ir *ir = f->ir;
  const bool *costly = choose_terms(f, false);
  tile->places = places;
  Code phase = code_phase(code, f);
  note_covered(&phase, tile);
  for (int i = 0; i < thread_points(tile->team); i++) {
    if (with_old_values) array_set(&phase, tile->held, i, old_value_at(&phase, f, places[i]));
    Expr *terms = terms_at(&phase, f, places[i], tile->held, make_index(ir, i), costly),
         *kept = ir_array(ir, Expr, f->summary_size);
    for (int k = 0, count = 0; k < f->summary_size; k++)
      if (costly[k] && k != tile->held_term) kept[count++] = terms[k];
    array_set(&phase, tile->terms, i, kept);
    if (tile->held_term >= 0)
      array_set(&phase, tile->held, i,
                select_all(ir, place_is_in(f, places[i], f->updated), &terms[tile->held_term],
                           array_get(ir, tile->held, i), 1));
  }
}

static Expr *terms_of(Code *code, const Tile *tile, int point) {
  const Fold *f = tile->team->fold;
  Expr *terms = terms_at(code, f, tile->places[point], tile->held, make_index(f->ir, point),
                         choose_terms(f, true));
  Expr *kept = array_get(f->ir, tile->terms, point);
  if (tile->held_term >= 0) terms[tile->held_term] = array_get(f->ir, tile->held, point)[0];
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
    next = select_all(ir, is_covered(tile, point), next, sum, f->summary_size);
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
    after = apply_step(code, f, is_covered(tile, point), terms_of(code, tile, point), after,
                       keeps ? tile->held : (Array){0}, make_index(f->ir, point));
  }
  return after;
}
