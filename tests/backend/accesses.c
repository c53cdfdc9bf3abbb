// Every kind of vector load and store, at every width, on each instruction set that runs here.
// Lanes that are masked off point into a page that cannot be touched.
#include "ir/target/host.h"
#include "tests/backend/harness.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_LANES = 33, ELEMENTS = 4 * MAX_LANES, KEPT = 16 };

typedef enum Pattern { DENSE, REVERSED, STRIDED, GATHERED, PATTERNS } Pattern;

typedef struct Case {
  Pattern pattern;
  int lanes, live; // The first `live` lanes are on.
  bool masked, cold, stores;
} Case;

// The last live lane is at the last element, unless the access runs backwards.
static int place(const Case *c, int lane) {
  int from_last = lane - (c->live - 1);
  if (c->pattern == REVERSED) return ELEMENTS - 1 - lane;
  if (c->pattern == GATHERED) return from_last > 0 ? ELEMENTS + lane : lane * lane % 7;
  return ELEMENTS - 1 + from_last * (c->pattern == STRIDED ? 3 : 1);
}

static Stmt *statement(Harness *h, const Case *c, Symbol *const *buffers) {
  Symbol *memory = buffers[0], *values = buffers[1], *indices = buffers[2], *flags = buffers[3];
  Expr lanes = harness_ramp(h, harness_i32(h, 0), 1, c->lanes);
  Expr index = harness_load_of(h, indices, c->pattern == GATHERED ? lanes : harness_i32(h, 0));
  if (c->pattern != GATHERED) index = harness_ramp(h, index, place(c, 1) - place(c, 0), c->lanes);
  Expr predicate = c->masked ? harness_load_of(h, flags, lanes) : expr_bool(h->ir, true);
  Stmt *s = NULL;
  if (c->stores) {
    s = stmt_store(h->ir, memory, index, harness_load_of(h, values, lanes));
    s->exprs.items[STORE_PREDICATE] = predicate;
  } else {
    Type type = type_with_lanes(memory->element, c->lanes);
    s = stmt_store(h->ir, values, lanes, expr_load(h->ir, type, memory, index, predicate));
  }
  Stmt *block = stmt_new(h->ir, STMT_BLOCK);
  // A vector that is in a register throughout.
  Symbol *kept = symbol_new(h->ir, "kept", type_with_lanes(TYPE_I32, KEPT), ROLE_VALUE);
  Expr before = harness_ramp(h, harness_i32(h, MAX_LANES), 1, KEPT);
  Expr after = harness_ramp(h, harness_i32(h, MAX_LANES + KEPT), 1, KEPT);
  ir_push(h->ir, &block->children, stmt_let(h->ir, kept, harness_load_of(h, indices, before)));
  ir_push(h->ir, &block->children, s);
  ir_push(h->ir, &block->children, stmt_store(h->ir, indices, after, expr_var(h->ir, kept)));
  return c->cold ? stmt_around(h->ir, STMT_COLD, block) : block;
}

static bool gives_the_right_bytes(ArgvFunction *run, int number, const Case *c, int bytes,
                                  char *end) {
  char *memory = end - ELEMENTS * bytes, wanted_memory[8 * ELEMENTS];
  _Alignas(8) char values[8 * MAX_LANES], wanted_values[8 * MAX_LANES];
  int32_t indices[MAX_LANES + 2 * KEPT] = {0}, *kept = indices + MAX_LANES;
  for (int i = 0; i < KEPT; i++) kept[i] = i + 1;
  bool flags[MAX_LANES];
  for (int i = 0; i < ELEMENTS * bytes; i++) memory[i] = wanted_memory[i] = (char)(i % 61 + 1);
  for (int i = 0; i < 8 * MAX_LANES; i++) values[i] = wanted_values[i] = (char)(i % 53 + 64);
  for (int i = 0; i < c->lanes; i++) {
    indices[i] = place(c, i);
    flags[i] = i < c->live;
    char *element = wanted_memory + (flags[i] ? indices[i] * bytes : 0);
    if (c->stores && flags[i]) memcpy(element, values + i * bytes, bytes);
    if (!c->stores) memcpy(wanted_values + i * bytes, flags[i] ? element : (char[8]){0}, bytes);
  }
  return !run((void *[]){memory, values, indices, flags, &number}) &&
         !memcmp(kept, kept + KEPT, KEPT * sizeof *kept) &&
         !memcmp(memory, wanted_memory, ELEMENTS * (size_t)bytes) &&
         !memcmp(values, wanted_values, sizeof values);
}

static void check_type(Harness *h, const char *target, Type type, char *end) {
  harness_begin(h, target);
  Symbol *buffers[4] = {0};
  const Type elements[] = {type, type, TYPE_I32, TYPE_BOOL};
  for (int i = 0; i < 4; i++) buffers[i] = harness_buffer(h, elements[i]);
  Expr chosen = harness_load_of(h, harness_buffer(h, TYPE_I32), harness_i32(h, 0));
  Vec(Case) cases = {0};
  const int widths[] = {1, 3, 8, 32};
  for (int w = 0; w < COUNT_OF(widths); w++)
    for (int bits = 0; bits < 8 * PATTERNS; bits++) {
      Case c = {(Pattern)(bits / 8), widths[w], widths[w], bits & 1, bits & 2, bits & 4};
      Expr is_chosen = expr_op2(h->ir, OP_EQ, chosen, harness_i32(h, cases.count));
      harness_add(h, stmt_if(h->ir, is_chosen, statement(h, &c, buffers), NULL));
      ir_push(h->ir, &cases, c);
    }
  ArgvFunction *run = harness_load(h);
  int wrong = -1;
  for (int i = 0; i < cases.count; i++) {
    Case c = cases.items[i];
    for (; c.live >= (c.masked ? 0 : c.lanes); c.live--)
      if (!gives_the_right_bytes(run, i, &c, type_bytes(type), end)) wrong = i;
  }
  harness_check(h, wrong < 0, "%s on %s (first wrong case: %d)", type_name(type), target, wrong);
}

int main(void) {
  size_t page = (size_t)getpagesize();
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE)) return 1;
  Harness h = {0};
  const char *targets[] = {host_detect().arch == ARCH_X86_64 ? "x86-64-linux" : "arm-64-linux",
                           "host"};
  const Type types[] = {TYPE_U8, TYPE_F16, TYPE_F32, TYPE_I64};
  for (int t = 0; t < COUNT_OF(targets); t++)
    for (int i = 0; i < COUNT_OF(types); i++) check_type(&h, targets[t], types[i], pages + page);
  return harness_end(&h);
}
