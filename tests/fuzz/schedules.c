// Random schedules, written from the outputs back to the inputs.
//
// It follows each stage's loops and where each function is used, so most directives are legal. It
// does not try to be exact: the others test that the compiler refuses what it cannot honour.
#include "tests/fuzz/generator.h"

#include <string.h>

enum {
  MAX_LEVELS = 96,
  CARELESS = 4
}; // The percentage of choices made without regard to legality.

// A place in the loop nest.
typedef struct LoopLevel {
  const char *stage;
  Name loop;
} LoopLevel;

typedef struct Path {
  LoopLevel levels[MAX_LEVELS]; // Outermost first.
  int count;
  bool known;
} Path;

typedef struct Scheduler {
  Generator *g;
  bool gpu;
  Path uses[MAX_FUNCS]; // The loops around every read of each function.
  int unrolled;         // Copies made so far, to keep cases quick to compile.
} Scheduler;

#define SAY(stage, format, ...) text_format(&g->text, "    %s." format "\n", stage, __VA_ARGS__)

static bool is_inside(const Path *path, int kind) {
  for (int i = 0; i < path->count; i++)
    if ((int)path->levels[i].loop.kind == kind) return true;
  return false;
}

static void note_use(Path *uses, const Path *path) {
  if (!uses->known) *uses = *path;
  uses->known = true;
  int common = 0;
  while (common < uses->count && common < path->count &&
         uses->levels[common].stage == path->levels[common].stage &&
         uses->levels[common].loop.text == path->levels[common].loop.text)
    common++;
  uses->count = common;
}

// ---- One stage's loops

// A serial loop, by position, or -1. `pure` leaves out those over a reduction.
static int choose_loop(Generator *g, const Names *loops, bool pure, bool innermost) {
  int found[MAX_NAMES], count = 0;
  pure = pure && !chance(g, CARELESS);
  for (int i = 0; i < loops->count; i++)
    if (loops->items[i].kind == SERIAL && !(pure && loops->items[i].reduces) &&
        !(loops->items[i].varies && chance(g, 80)))
      found[count++] = i;
  return !count || loops->count > MAX_NAMES - 4 ? -1 : found[innermost ? 0 : pick(g, count)];
}

static Name take(Names *loops, int at) {
  Name name = loops->items[at];
  memmove(&loops->items[at], &loops->items[at + 1], sizeof name * (size_t)(--loops->count - at));
  return name;
}

static void insert(Names *loops, int at, Name name) {
  memmove(&loops->items[at + 1], &loops->items[at], sizeof name * (size_t)(loops->count++ - at));
  loops->items[at] = name;
}

static const char *tail(Generator *g) {
  return chance(g, 50) ? "" : ONE_OF(g, ", guard", ", shift_inwards", ", round_up");
}

static int factor(Generator *g) {
  static const int FACTORS[] = {1, 2, 2, 3, 4, 4, 4, 5, 7, 8, 8, 16, 32};
  return FACTORS[pick(g, COUNT_OF(FACTORS))];
}

// The outer loop keeps the name, and follows the inner one.
static const char *divide(Generator *g, Names *loops, int at, int by) {
  Name *outer = &loops->items[at];
  outer->extent = by && outer->extent ? (outer->extent + by - 1) / by : 0;
  insert(loops, at, (Name){TEXT("%c%d", outer->text[0], ++g->serial), outer->reduces, by});
  return loops->items[at].text;
}

static void split(Generator *g, const char *stage, Names *loops, int at, int by) {
  const char *whole = loops->items[at].text,
             *amount = by ? TEXT("%d", by) : ONE_OF(g, "max(k, 1)", "k + 4", "k + 4", "k");
  SAY(stage, "split(%s, %s, %s, %s%s)", whole, whole, divide(g, loops, at, by), amount, tail(g));
}

static void say_order(Generator *g, const char *stage, const Names *loops) {
  Text list = {g->arena};
  for (int i = 0; i < loops->count; i++)
    text_format(&list, "%s%s", i ? ", " : "", loops->items[i].text);
  if (loops->count > 1) SAY(stage, "reorder(%s)", text_string(&list));
}

static void reorder(Generator *g, const char *stage, Names *loops, bool associative) {
  Names before = *loops;
  for (int moves = between(g, 1, 2); moves; moves--) {
    Name moved = take(loops, pick(g, loops->count));
    insert(loops, pick(g, loops->count + 1), moved);
  }
  // Loops over a reduction keep their order among themselves.
  bool careful = !chance(g, associative ? 30 : CARELESS);
  for (int i = 0, next = 0; i < loops->count && careful; i++) {
    if (!loops->items[i].reduces) continue;
    while (!before.items[next].reduces) next++;
    loops->items[i] = before.items[next++];
  }
  say_order(g, stage, loops);
}

static void fuse(Generator *g, const char *stage, Names *loops, int at) {
  if (at + 1 >= loops->count) return;
  Name inner = loops->items[at], outer = loops->items[at + 1];
  if (outer.kind != SERIAL || (inner.reduces != outer.reduces && !chance(g, 20))) return;
  take(loops, at);
  loops->items[at] =
      (Name){TEXT("t%d", ++g->serial), inner.reduces || outer.reduces, inner.extent * outer.extent};
  SAY(stage, "fuse(%s, %s, %s)", inner.text, outer.text, loops->items[at].text);
}

static void tile(Generator *g, const char *stage, Names *loops) {
  int at = choose_loop(g, loops, true, true);
  if (at < 0 || at + 1 >= loops->count || loops->items[at + 1].reduces ||
      loops->items[at + 1].kind != SERIAL)
    return;
  const char *x = loops->items[at].text, *y = loops->items[at + 1].text;
  int width = factor(g), height = factor(g);
  const char *yi = divide(g, loops, at + 1, height), *xi = divide(g, loops, at, width);
  insert(loops, at + 1, take(loops, at + 2));
  SAY(stage, "tile(%s, %s, %s, %s, %d, %d%s)", x, y, xi, yi, width, height, tail(g));
}

static void restructure(Generator *g, const char *stage, Names *loops, bool associative,
                        int steps) {
  for (; steps > 0; steps--) {
    int at = choose_loop(g, loops, false, false), choice = pick(g, 10);
    if (at < 0) return;
    if (choice < 5)
      split(g, stage, loops, at, chance(g, 8) ? 0 : factor(g));
    else if (choice < 7)
      tile(g, stage, loops);
    else if (choice < 9)
      reorder(g, stage, loops, associative);
    else
      fuse(g, stage, loops, at);
  }
}

// Gives a loop a kind, first splitting off `by` iterations unless it is short enough.
static void mark(Generator *g, const char *stage, Names *loops, int at, int kind, int by) {
  static const char *const VERBS[] = {
      [PARALLEL] = "parallel", [VECTOR] = "vectorize", [UNROLLED] = "unroll"};
  Name *loop = &loops->items[at];
  bool whole = kind == PARALLEL ? chance(g, 70) : loop->extent && loop->extent <= 2 * by;
  if (whole || chance(g, CARELESS)) {
    loop->kind = kind;
    SAY(stage, "%s(%s)", VERBS[kind], loop->text);
    return;
  }
  SAY(stage, "%s(%s, %d%s)", VERBS[kind], loop->text, by, tail(g));
  if (kind == PARALLEL) loop->kind = PARALLEL;
}

static void add_inner_kinds(Scheduler *s, const char *stage, Names *loops, bool atomic,
                            bool in_kernel) {
  static const int WIDTHS[] = {2, 4, 4, 3, 8, 8, 8, 16, 16, 32, 5};
  Generator *g = s->g;
  int at = choose_loop(g, loops, !atomic, chance(g, 80));
  if (at >= 0 && chance(g, in_kernel ? 20 : g->depth > 1 ? 85 : 45))
    mark(g, stage, loops, at, VECTOR, WIDTHS[pick(g, in_kernel ? 5 : COUNT_OF(WIDTHS))]);
  at = choose_loop(g, loops, false, chance(g, 50));
  if (at >= 0 && s->unrolled < 2 && chance(g, 18)) {
    mark(g, stage, loops, at, UNROLLED, between(g, 2, 3));
    s->unrolled++;
  }
}

static void schedule_for_cpu(Scheduler *s, const char *stage, Names *loops, bool associative,
                             bool in_kernel) {
  Generator *g = s->g;
  bool atomic = associative && chance(g, 20);
  if (atomic) SAY(stage, "%s", "atomic()");
  restructure(g, stage, loops, associative, pick(g, in_kernel ? 2 : 4));
  add_inner_kinds(s, stage, loops, atomic, in_kernel);
  int at = choose_loop(g, loops, !atomic, false), outer = choose_loop(g, loops, !atomic, false);
  if (outer > at) at = outer;
  if (at >= 0 && chance(g, in_kernel ? 1 : atomic ? 70 : 18))
    mark(g, stage, loops, at, PARALLEL, factor(g));
  const Sketch *buffer = &g->funcs[pick(g, g->count)];
  if (!s->gpu && loops->count && buffer->kind == INPUT && chance(g, 20)) {
    at = pick(g, loops->count);
    SAY(stage, "prefetch(%s, %s, %s, %d)", sketch_label(buffer), loops->items[at].text,
        loops->items[between(g, at, loops->count - 1)].text, factor(g));
  }
}

static const char *list_of(Generator *g, const Names *names) {
  Text list = {g->arena};
  for (int i = 0; i < names->count; i++)
    text_format(&list, "%s%s", i ? ", " : "", names->items[i].text);
  return text_string(&list);
}

// Spreads a stage over threads, and over blocks too unless it is inside one.
static void schedule_for_gpu(Scheduler *s, const char *stage, Names *loops, bool associative,
                             bool in_block) {
  static const int SIZES[] = {1, 2, 3, 4, 4, 8, 8, 16, 32};
  Generator *g = s->g;
  bool atomic = associative && chance(g, 25);
  if (atomic) SAY(stage, "%s", "atomic()");
  if (chance(g, 20)) restructure(g, stage, loops, associative, 1);
  Names threads = {0}, blocks = {0};
  Text sizes = {g->arena};
  for (int at, n = between(g, 1, 3) + chance(g, 50); n && threads.count < 3; n--) {
    if ((at = choose_loop(g, loops, !atomic, !atomic)) < 0) break;
    if (chance(g, 20)) split(g, stage, loops, at++, between(g, 2, 4)); // Several points a thread.
    Name loop = take(loops, at);
    if (at > 0 && !loops->items[at - 1].reduces)
      loops->items[at - 1].kind = BLOCK; // For now: taken.
    int size =
        threads.count == 2 ? between(g, 1, 2) : SIZES[pick(g, COUNT_OF(SIZES) - 2 * threads.count)];
    text_format(&sizes, ", %d", size);
    names_add(&blocks, (Name){loop.text, loop.reduces, 0, BLOCK});
    names_add(&threads, (Name){in_block ? loop.text : TEXT("%c%d", loop.text[0], ++g->serial),
                               loop.reduces, 0, THREAD});
  }
  for (int i = 0; i < loops->count; i++) loops->items[i].kind = SERIAL;
  if (!threads.count) {
    if (!in_block) SAY(stage, "%s", "gpu_single_thread()");
    return;
  }
  if (in_block && chance(g, 10) && threads.count == 1)
    SAY(stage, "gpu_lanes(%s)", list_of(g, &threads));
  else if (in_block)
    SAY(stage, "gpu_threads(%s)", list_of(g, &threads));
  else if (chance(g, 6))
    SAY(stage, "gpu_blocks(%s)", list_of(g, &blocks)), threads.count = 0;
  else
    SAY(stage, "gpu_tile(%s, %s%s%s)", list_of(g, &blocks), list_of(g, &threads),
        text_string(&sizes), tail(g));
  // What is left runs inside each thread, or sometimes around the threads or the launch.
  Names outer = {0};
  if (loops->count && chance(g, 25)) names_add(&outer, take(loops, loops->count - 1));
  bool around_launch = chance(g, 30);
  Names inner = *loops;
  for (int i = 0; i < threads.count; i++) names_add(loops, threads.items[i]);
  if (outer.count && !around_launch) names_add(loops, outer.items[0]);
  for (int i = 0; i < blocks.count && !in_block; i++) names_add(loops, blocks.items[i]);
  if (outer.count && around_launch) names_add(loops, outer.items[0]);
  if (inner.count || outer.count) say_order(g, stage, loops);
  add_inner_kinds(s, stage, &inner, false, true);
  memcpy(loops->items, inner.items, sizeof(Name) * (size_t)inner.count);
}

static void schedule_loops(Scheduler *s, const char *stage, Names *loops, bool associative,
                           const Path *path) {
  Generator *g = s->g;
  bool in_block = is_inside(path, BLOCK), in_thread = is_inside(path, THREAD);
  if (is_inside(path, VECTOR) && !chance(g, CARELESS)) return;
  if (s->gpu && !in_thread && chance(g, 88))
    schedule_for_gpu(s, stage, loops, associative, in_block);
  else if (chance(g, 85))
    schedule_for_cpu(s, stage, loops, associative, in_block);
}

// ---- Where functions go

static void place_storage(Generator *g, const Sketch *f, const char *name, const Path *path) {
  static const char *const DIMENSIONS[] = {"x", "y", "c"};
  int level = path->count;
  bool in_block = is_inside(path, BLOCK);
  for (int verb = 0; verb < 2; verb++) {
    if (!level || !chance(g, verb ? 10 : in_block ? 20 : 45)) continue;
    // Storage stays inside parallel loops.
    int outermost = level;
    while (outermost &&
           (path->levels[outermost - 1].loop.kind % UNROLLED == SERIAL || chance(g, CARELESS)))
      outermost--;
    level = between(g, outermost, level);
    if (level)
      SAY(name, "%s(%s, %s)", verb ? "hoist_storage" : "store_at", path->levels[level - 1].stage,
          path->levels[level - 1].loop.text);
    else if (!verb)
      SAY(name, "%s", "store_root()");
  }
  if (chance(g, in_block ? 25 : 8))
    SAY(name, "store_in(%s)",
        in_block ? ONE_OF(g, "shared", "register", "register", "stack", "heap")
                 : ONE_OF(g, "stack", "heap", "heap", "register"));
  if (level < path->count && chance(g, 12)) SAY(name, "ring_buffer(%d)", between(g, 2, 3));
  if (!f->dimensions) return;
  const char *d = DIMENSIONS[pick(g, f->dimensions)];
  if (level < path->count && chance(g, 12))
    SAY(name, "fold_storage(%s, %s)", d, ONE_OF(g, "4", "8", "16", "7", "32"));
  if (chance(g, 6)) SAY(name, "deinterleave_storage(%s, %d)", d, factor(g));
  if (chance(g, 8)) SAY(name, "align_storage(%s, %d)", d, factor(g));
  if (chance(g, 8)) SAY(name, "align_bounds(%s, %d)", d, factor(g));
  if (chance(g, 3)) SAY(name, "bound(%s, %s)", d, ONE_OF(g, "-60, 200", "-8, 96", "k - 50, 400"));
  if (f->dimensions > 1 && chance(g, 12))
    SAY(name, "reorder_storage(%s)", f->dimensions == 3 && chance(g, 60) ? "c, x, y" : "y, x");
}

// Says where `name` is computed, and cuts `path` down to the loops around that.
static void place(Generator *g, const Sketch *f, const char *name, Path *path) {
  int level = chance(g, 75) ? between(g, path->count > 0, path->count) : 0;
  if (level && is_inside(path, BLOCK) && chance(g, 50))
    for (int i = 0; i < path->count; i++)
      if (path->levels[i].loop.kind == BLOCK) level = i + 1;
  // Between two block loops, or two thread loops, is no place to be.
  while (level && level < path->count && path->levels[level - 1].loop.kind >= BLOCK &&
         path->levels[level].loop.kind == path->levels[level - 1].loop.kind && !chance(g, CARELESS))
    level++;
  path->count = level;
  if (level && path->levels[level - 1].loop.kind == VECTOR && chance(g, 70)) path->count = --level;
  if (level)
    SAY(name, "compute_at(%s, %s)", path->levels[level - 1].stage,
        path->levels[level - 1].loop.text);
  else
    SAY(name, "%s", "compute_root()");
  place_storage(g, f, name, path);
}

static Path inside(const Path *path, const char *stage, const Names *loops) {
  Path longer = *path;
  for (int i = loops->count - 1; i >= 0 && longer.count < MAX_LEVELS; i--)
    longer.levels[longer.count++] = (LoopLevel){stage, loops->items[i]};
  return longer;
}

static void note_reads(Scheduler *s, const SketchStage *stage, const Path *path) {
  for (int i = 0; i < s->g->count; i++)
    if (stage->reads >> i & 1) note_use(&s->uses[i], path);
}

// Moves part of a reduction into a new function, and returns the loops around what that reads.
static bool rfactor(Scheduler *s, SketchStage *stage, const Path *path, Path *reads) {
  Generator *g = s->g;
  Names *loops = &stage->loops;
  if (!loops->count || !loops->items[0].reduces) return false;
  if (chance(g, 65)) split(g, stage->name, loops, 0, factor(g));
  int at = loops->count > 1 && loops->items[1].reduces ? pick(g, 2) : 0;
  const char *partial = TEXT("part%d", ++g->serial), *update = TEXT("%s.update(0)", partial);
  Names moved = *loops;
  if (chance(g, 12)) at = -1;
  text_format(&g->text, "    %s = %s.rfactor(%s)\n", partial, stage->name,
              at < 0 ? "" : TEXT("%s, u", take(&moved, at).text));
  if (at >= 0) names_add(&moved, (Name){"u", false, loops->items[at].extent});
  for (int i = loops->count - 1; i >= 0; i--)
    if (i != at && loops->items[i].reduces) take(loops, i);
  schedule_loops(s, stage->name, loops, true, path);
  Path where = inside(path, stage->name, loops);
  place(g, &(Sketch){0}, partial, &where);
  if (chance(g, 70)) schedule_loops(s, update, &moved, true, &where);
  *reads = inside(&where, update, &moved);
  return true;
}

// Nothing can be placed in its loops, so they are not among those around its reads.
static void schedule_wavefront(Scheduler *s, const SketchStage *stage) {
  Generator *g = s->g;
  const char *name = stage->name;
  bool on_gpu = s->gpu && chance(g, 90);
  int unrolled[2], sizes[2];
  for (int i = 0; i < 2; i++) {
    unrolled[i] = chance(g, 60) ? 1 : between(g, 2, 3);
    sizes[i] = unrolled[i] * factor(g);
  }
  SAY(name, "wavefront().tile(r, s, ri, si, %d, %d)", sizes[0], sizes[1]);
  Names order = {0};
  bool is_swapped = chance(g, 25);
  names_add(&order, (Name){is_swapped ? "si" : "ri"});
  names_add(&order, (Name){is_swapped ? "ri" : "si"});
  names_add(&order, (Name){"r"});
  names_add(&order, (Name){"s"});
  const Name *pure = stage->loops.count > 2 ? &stage->loops.items[2] : NULL;
  int at = pick(g, 5);
  if (on_gpu && !chance(g, CARELESS)) at = between(g, 2, 4);
  if (pure) insert(&order, at, *pure);
  say_order(g, name, &order);
  for (int i = 0; i < 2; i++)
    if (unrolled[i] > 1) SAY(name, "unroll(%s, %d)", i ? "si" : "ri", unrolled[i]);
  if (on_gpu)
    SAY(name, "gpu_blocks(%s).gpu_threads(si)", ONE_OF(g, "s", "r, s"));
  else if (chance(g, 80))
    SAY(name, "parallel(%s)", ONE_OF(g, "r", "s"));
  if (!pure || chance(g, 30)) return;
  if (at > 2 || on_gpu)
    SAY(name, "%s(%s)", on_gpu ? "gpu_blocks" : "parallel", pure->text);
  else
    SAY(name, "%s(%s, %d)", ONE_OF(g, "vectorize", "unroll"), pure->text, between(g, 2, 4));
}

// Splits a loop of the given kind off `var`, unless it would have one iteration.
static void add_digit(Generator *g, const char *stage, const char *var, int size, const char *verb,
                      Names *made) {
  if (size == 1) return;
  const char *inner = TEXT("%s%d", var, ++g->serial);
  SAY(stage, "split(%s, %s, %s, %d)%s", var, var, inner, size,
      verb ? TEXT(".%s(%s)", verb, inner) : "");
  names_add(made, (Name){inner});
}

static void schedule_fold(Scheduler *s, const SketchStage *stage) {
  Generator *g = s->g;
  const char *name = stage->name, *across = NULL;
  if (stage->fuses_with) {
    name = TEXT("both%d", ++g->serial);
    text_format(&g->text, "    %s = %s.fuse_with(%s)\n", name, stage->name, stage->fuses_with);
    SAY(name, "%s", "compute_root()");
    name = TEXT("%s.update(0)", name);
  }
  SAY(name, "%s()", stage->method);
  for (int i = 0; i < stage->loops.count; i++)
    if (!stage->loops.items[i].reduces && chance(g, 50)) across = stage->loops.items[i].text;
  bool on_gpu = s->gpu && chance(g, 90), is_chunked = chance(g, 55),
       is_across = across && chance(g, 50);
  Names inner = {0}, threads = {0}, outer = {0};
  if (across && (is_across || on_gpu))
    add_digit(g, name, across, between(g, 1, on_gpu ? 3 : 9), "vectorize", &inner);
  if (!is_across || on_gpu)
    add_digit(g, name, "r", on_gpu ? between(g, 1, 4) : 1 << pick(g, 5), "vectorize", &inner);
  if (on_gpu && across) add_digit(g, name, across, 1 << pick(g, 4), NULL, &threads);
  if (on_gpu) add_digit(g, name, "r", 1 << between(g, is_chunked ? 3 : 0, 6), NULL, &threads);
  if (!on_gpu && across) add_digit(g, name, across, between(g, 1, 2), "unroll", &inner);
  if (chance(g, 40)) add_digit(g, name, "r", between(g, 2, 3), "unroll", &inner);
  if (!on_gpu && is_across) add_digit(g, name, across, between(g, 1, 3), NULL, &inner);
  if (is_chunked && !(on_gpu && *stage->method == 's'))
    add_digit(g, name, "r", between(g, 1, 4), NULL, &inner);
  if (threads.count == 2 && !is_chunked && chance(g, 50)) insert(&threads, 1, take(&threads, 0));
  for (int i = 0; i < stage->loops.count; i++) {
    Name loop = stage->loops.items[i];
    names_add(loop.reduces && !is_chunked ? &inner : &outer, loop);
  }
  for (int i = 0; i < threads.count; i++) names_add(&inner, threads.items[i]);
  for (int i = 0; i < outer.count; i++) names_add(&inner, outer.items[i]);
  say_order(g, name, &inner);
  while (outer.count > (on_gpu ? 3 : 1)) {
    outer.items[0].reduces = outer.items[1].reduces;
    fuse(g, name, &outer, 0);
  }
  if (threads.count) SAY(name, "gpu_threads(%s)", list_of(g, &threads));
  if (outer.count) SAY(name, "%s(%s)", on_gpu ? "gpu_blocks" : "parallel", list_of(g, &outer));
  if (chance(g, 15)) SAY(name, "specialize(k == %d) { }", between(g, 1, 3));
}

static void precompute(Generator *g, const SketchStage *stage) {
  const char *table = TEXT("table%d", ++g->serial);
  text_format(&g->text, "    %s = %s.precompute(%s)\n", table, stage->name,
              stage->loops.items[pick(g, stage->loops.count)].text);
  if (chance(g, 70)) SAY(table, "%s", "compute_root()");
}

static void reorder_steps(Generator *g, SketchStage *stage) {
  Names *loops = &stage->loops;
  if (!stage->associative || loops->count < 2 || !loops->items[1].reduces || !chance(g, 25)) return;
  SAY(stage->name, "reorder_steps(%s)", loops->items[1].text);
  insert(loops, 0, take(loops, 1));
}

// Leaves the function one stage, if its updates have no loops of their own.
static void merge_updates(Generator *g, Sketch *f) {
  for (int i = 1; i < f->stage_count; i++)
    if (f->stages[i].loops.count && f->stages[i].loops.items[0].reduces) return;
  if (f->stage_count < 2 || f->confined || f->has_planes || !chance(g, 50)) return;
  SAY(sketch_label(f), "%s", "merge_updates()");
  while (f->stage_count > 1) f->stages[0].reads |= f->stages[--f->stage_count].reads;
  f->scatters = false;
}

static void schedule_stage(Scheduler *s, SketchStage *stage, const Path *path) {
  Generator *g = s->g;
  Path reads;
  if (stage->is_recurrence && chance(g, path->count ? CARELESS : 90)) {
    schedule_wavefront(s, stage);
    note_reads(s, stage, path);
    return;
  }
  if (stage->method && chance(g, path->count ? CARELESS : 85)) {
    schedule_fold(s, stage);
    note_reads(s, stage, path);
    return;
  }
  if (stage->scatters && chance(g, 25)) {
    const char *terms = TEXT("terms%d", ++g->serial);
    text_format(&g->text, "    %s = %s.gather(%s)\n", terms, stage->name, ONE_OF(g, "", "r"));
    if (chance(g, 20)) SAY(terms, "%s", "compute_root()");
    note_reads(s, stage, path);
    return;
  }
  if (stage->loops.count > 1 && chance(g, 5)) precompute(g, stage);
  reorder_steps(g, stage);
  bool reduces = stage->method && *stage->method == 'r';
  if (chance(g, reduces ? 80 : stage->associative ? 25 : 1) && rfactor(s, stage, path, &reads)) {
    note_reads(s, stage, &reads);
    return;
  }
  schedule_loops(s, stage->name, &stage->loops, stage->associative, path);
  if (chance(g, 7)) {
    const char *wide = g->result->dimensions ? "out.x.extent > 20" : "k > 2";
    SAY(stage->name, "specialize(%s) {",
        chance(g, 50) ? wide : ONE_OF(g, "k == 2", "k > 1", "q < 1.0"));
    Names specialized = stage->loops;
    if (chance(g, 50)) restructure(g, stage->name, &specialized, stage->associative, 1);
    add_inner_kinds(s, stage->name, &specialized, false, s->gpu);
    text_add(&g->text, "    }\n");
  }
  reads = inside(path, stage->name, &stage->loops);
  note_reads(s, stage, &reads);
}

// Stages a copy between a function and its readers, or the one that is given.
static void stage_copy(Scheduler *s, int func) {
  static const Name COORDINATES[] = {{"x"}, {"y"}, {"c"}};
  Generator *g = s->g;
  const Sketch *f = &g->funcs[func];
  const char *copy = TEXT("copy%d", ++g->serial), *reader = "";
  Path path = s->uses[func];
  for (int i = func + 1; i < g->count && !*reader; i++)
    if (g->funcs[i].kind != REDUCTION && g->funcs[i].stages[0].reads >> func & 1 && chance(g, 40))
      reader = sketch_label(&g->funcs[i]);
  text_format(&g->text, "    %s = %s.%s(%s)\n", copy, sketch_label(f),
              *reader && g->serial % 3 == 0 ? "clone_in" : "in", reader);
  Names loops = {0};
  for (int d = 0; d < f->dimensions; d++) names_add(&loops, COORDINATES[d]);
  place(g, f, copy, &path);
  schedule_loops(s, copy, &loops, false, &path);
  s->uses[func] = *reader ? path : inside(&path, copy, &loops);
}

// What a function reads at its own unbounded coordinates is unbounded too.
static void spread_roaming(Generator *g, const Sketch *f) {
  for (int i = 0; i < g->count && f->roams && f->kind != BOUNDARY; i++)
    g->funcs[i].roams |= f->stages[0].reads >> i & 1;
}

static void schedule_func(Scheduler *s, int func) {
  Generator *g = s->g;
  Sketch *f = &g->funcs[func];
  const char *name = sketch_label(f);
  bool at_root = f->kind == OUTPUT || f->kind == STEP;
  if (!at_root && !s->uses[func].known) return;
  spread_roaming(g, f);
  if (f->kind == EXTERN) {
    note_reads(s, f->stages, &(Path){.known = true});
    return;
  }
  if (f->kind != REDUCTION) merge_updates(g, f);
  if (f->kind != OUTPUT && f->kind != REDUCTION && s->uses[func].known && !f->roams && chance(g, 7))
    stage_copy(s, func);
  if (f->kind == INPUT) return;
  Path path = s->uses[func];
  int inlining = f->kind == REDUCTION ? 60 : f->kind == BOUNDARY ? 70 : f->scatters ? 1 : 20;
  if (f->has_planes && f->stage_count == 2) inlining = 40;
  // It can have storage only if an input's bounds are its own.
  if (f->roams) inlining = f->reach == REACH_CHECKED ? 50 : 95;
  if (f->stages[f->stage_count - 1].method) inlining = 1;
  if (f->leader && chance(g, 70)) {
    SAY(name, "compute_with(%s)", f->leader->name);
    note_reads(s, f->stages, &(Path){.known = true});
    return;
  }
  if (at_root) {
    path.count = 0;
  } else if (chance(g, inlining)) {
    if (f->stage_count > 1) SAY(name, "%s", "compute_inline()");
    if (f->kind == REDUCTION) reorder_steps(g, f->stages);
    if (f->kind == REDUCTION && chance(g, 25) && f->stages[0].loops.items[0].extent % 10)
      SAY(name, "unroll(%s)", f->stages[0].loops.items[0].text);
    for (int i = 0; i < f->stage_count; i++) note_reads(s, &f->stages[i], &path);
    return;
  } else {
    for (int i = 0; i < f->stage_count; i++)
      if ((f->stages[i].is_recurrence || f->stages[i].method) && chance(g, 90)) path.count = 0;
    place(g, f, name, &path);
  }
  // A fold evaluates a definition that has no schedule.
  bool skips = f->stage_count > 1 && (f->confined || (f->stages[1].method && chance(g, 70)));
  if (skips && !f->confined) note_reads(s, f->stages, &path);
  for (int i = skips; i < f->stage_count; i++) schedule_stage(s, &f->stages[i], &path);
}

void random_schedule(Generator *g, const Target *target) {
  if (chance(g, g->automatic ? 75 : 6)) return;
  Scheduler *s = arena_new(g->arena, Scheduler);
  s->g = g;
  s->gpu = target_has_gpu(target);
  bool automatic = chance(g, 4) || g->automatic;
  text_format(&g->text, "  schedule %s%s {\n", s->gpu ? "gpu" : "cpu", automatic ? " auto" : "");
  for (int func = g->count - 1; func >= 0; func--) {
    if (g->funcs[func].kind == REDUCTION) continue;
    schedule_func(s, func);
    for (int inner = func + 1; inner < g->count && g->funcs[inner].kind == REDUCTION; inner++)
      schedule_func(s, inner);
    if (automatic && chance(g, 50)) break;
  }
  text_add(&g->text, "  }\n");
}
