// Replaces the PTX instructions that NVIDIA's assembler gets wrong by others that mean the same.
// LLVM makes them as late as instruction selection, so this works on the text.
//
// For plain `cuda`, LLVM generates code for the oldest device, and `.target` is then raised to a
// newer one. With an old `.target`, the assembler would keep to the old way of scheduling a warp's
// threads.
//
// A patch that stopped applying would give wrong results on some devices only. So the result is
// read again and checked, and a spelling that the patches were not written for is an error.
#include "backends/llvm/nvptx_text.h"

#include "backends/llvm/nvptx.h"
#include "backends/llvm/ptx_reader.h"
#include "runtime/include/weft_abi.h"

#include <string.h>

// Instructions that older devices lack, in order of the capability that brought them. Each must
// come with a fallback; see WEFT_PTX_BELOW.
static const struct {
  const char *prefix, *suffix;
  int capability;
} newer_instructions[] = {{"", ".add.f64", CUDA_F64_ADD}, {"dp4a.", "", CUDA_DOT_PRODUCTS}};

const char *nvptx_or_below(Ir *ir, const Target *target, const char *line, int capability,
                           const char *older) {
  if (target->cuda_oldest >= capability) return line;
  return ir_format(ir, "%s " WEFT_PTX_BELOW "%d: %s", line, capability, older);
}

static const char *or_older(Ir *ir, const Target *target, const char *line, int capability,
                            const char *older) {
  if (target->cuda_capability < capability) return older;
  return nvptx_or_below(ir, target, line, capability, older);
}

const char *nvptx_or_older(const Unit *u, const char *line, int capability, const char *older) {
  return or_older(u->ir, &u->target, line, capability, older);
}

// Each device gets a `.target` that allows the instructions which it is given.
static const char *target_line(Ir *ir, const Target *target) {
  const char *line = ir_format(ir, ".target sm_%d", target->cuda_oldest);
  for (int i = 0; i <= COUNT_OF(newer_instructions); i++) {
    int capability = i < COUNT_OF(newer_instructions) ? newer_instructions[i].capability
                                                      : target->cuda_capability;
    line = or_older(ir, target, ir_format(ir, ".target sm_%d", capability), capability, line);
  }
  return line;
}

static bool has_ends(PtxSpan span, const char *prefix, const char *suffix) {
  size_t length = (size_t)span.length, head = strlen(prefix), tail = strlen(suffix);
  return length >= head + tail && !memcmp(span.start, prefix, head) &&
         !memcmp(span.start + length - tail, suffix, tail);
}

static bool is_instruction(Ir *ir, const PtxStatement *s, const char *opcode, int operand_count) {
  if (s->kind != PTX_INSTRUCTION || !ptx_is(s->name, opcode)) return false;
  if (s->operand_count != operand_count)
    ir_bug(ir, "`%.*s` should have %d operands", PTX_SPAN(s->whole), operand_count);
  return true;
}

static bool is_number(PtxSpan operand) { return strchr("-0123456789", *operand.start); }

static bool starts_function(const PtxStatement *s) {
  return ptx_is(s->name, ".entry") || ptx_is(s->name, ".func");
}

// A hash of the name. A collision would only patch one more instruction, which is harmless.
static const void *register_key(PtxSpan name) {
  uintptr_t hash = 0;
  for (int i = 0; i < name.length; i++) hash = hash * 1000003 + (unsigned char)name.start[i];
  return (const void *)(hash << 1 | 1); // NOLINT(performance-no-int-to-ptr)
}

typedef struct Registers {
  Map products;    // Those that a `mul.lo` of two registers writes.
  Map compared;    // Those that are tested for equality with another, as a loop's end is.
  Map negated;     // Those that are a negation, or may become one when a loop is unrolled.
  Map extremes[2]; // Those that a signed `min`, or `max`, writes.
  Map chained[2];  // Of those, the ones that another such reads, and the ones that it writes.
} Registers;

static bool has_register(const Map *set, PtxSpan name) { return map_get(set, register_key(name)); }

static bool add_register(Ir *ir, Map *set, PtxSpan name) {
  if (has_register(set, name)) return false;
  ir_put(ir, set, register_key(name), ir);
  return true;
}

static bool is_signed(const PtxStatement *s, const char *opcode) {
  return s->kind == PTX_INSTRUCTION && s->name.length == (int)strlen(opcode) + 4 &&
         (has_ends(s->name, opcode, ".s32") || has_ends(s->name, opcode, ".s16"));
}

// 0 for a signed `min`, 1 for a `max`, and otherwise -1.
static int extreme_kind(const PtxStatement *s) {
  return is_signed(s, "min") ? 0 : is_signed(s, "max") ? 1 : -1;
}

static bool may_negate(const PtxStatement *s) {
  if (is_signed(s, "mul.lo") || is_signed(s, "mad.lo"))
    return !is_number(s->operands[2]) || ptx_is(s->operands[2], "-1");
  return ptx_is(s->name, "neg.s32") || is_signed(s, "sub");
}

static bool is_copy(const PtxStatement *s) {
  return s->kind == PTX_INSTRUCTION &&
         (has_ends(s->name, "mov.", "") || has_ends(s->name, "selp.", ""));
}

// Says whether that told it anything new. A copy may come before what it copies, in a loop.
static bool follow_chains(Ir *ir, Registers *r, const PtxStatement *s) {
  bool is_new = false;
  int kind = extreme_kind(s);
  for (int i = 1; i < s->operand_count && i < PTX_KEPT_OPERANDS; i++) {
    PtxSpan to = s->operands[0], from = s->operands[i];
    if (kind < 0 && has_register(&r->negated, from)) is_new |= add_register(ir, &r->negated, to);
    for (int k = 0; k < 2; k++) {
      if (!has_register(&r->extremes[k], from)) continue;
      if (kind < 0) is_new |= add_register(ir, &r->extremes[k], to);
      if (kind == k) is_new |= add_register(ir, &r->chained[k], to);
      if (kind == k || (kind < 0 && has_register(&r->chained[k], to)))
        is_new |= add_register(ir, &r->chained[k], from);
    }
  }
  return is_new;
}

// From here to the end of the function.
static Registers find_registers(PtxReader reader) {
  Ir *ir = reader.ir;
  Registers found = {0};
  Vec(PtxStatement) links = {0};
  for (PtxStatement s; ptx_next(&reader, &s) && !starts_function(&s);) {
    int kind = extreme_kind(&s);
    if (may_negate(&s)) add_register(ir, &found.negated, s.operands[0]);
    if (kind >= 0) add_register(ir, &found.extremes[kind], s.operands[0]);
    if (kind >= 0 || is_copy(&s)) ir_push(ir, &links, s);
    bool multiplies =
        is_instruction(ir, &s, "mul.lo.s32", 3) || is_instruction(ir, &s, "mul.lo.u32", 3);
    bool compares =
        is_instruction(ir, &s, "setp.eq.s32", 3) || is_instruction(ir, &s, "setp.ne.s32", 3);
    if ((!multiplies && !compares) || is_number(s.operands[1]) || is_number(s.operands[2]))
      continue;
    if (multiplies) ir_put(ir, &found.products, register_key(s.operands[0]), ir);
    for (int i = 1; compares && i < 3; i++)
      ir_put(ir, &found.compared, register_key(s.operands[i]), ir);
  }
  for (bool is_new = true; is_new;) {
    is_new = false;
    vec_each (s, links) is_new |= follow_chains(ir, &found, s);
    for (int i = links.count - 1; i >= 0; i--) is_new |= follow_chains(ir, &found, &links.items[i]);
  }
  return found;
}

// For sm_90, CUDA 13.0 drops an operand's negation when it fuses two minima or two maxima.
// It does not look into a permutation of the bytes.
static const char *with_hidden_negations(Ir *ir, const Registers *r, const PtxStatement *s,
                                         const char *guard) {
  int kind = extreme_kind(s);
  if (kind < 0 || !has_register(&r->chained[kind], s->operands[0])) return NULL;
  Text text = {&ir->arena};
  const char *operands[2];
  for (int i = 0; i < 2; i++) {
    const char *x = operands[i] = ir_format(ir, "%.*s", PTX_SPAN(s->operands[i + 1]));
    if (!has_register(&r->negated, s->operands[i + 1])) continue;
    const char *t = operands[i] = i ? "second" : "first";
    if (has_ends(s->name, "", ".s32"))
      text_format(&text, ".reg .b32 %s; prmt.b32 %s, %s, 0, 0x3210; ", t, t, x);
    else
      text_format(&text,
                  ".reg .b16 %s; { .reg .b32 w; cvt.u32.u16 w, %s; prmt.b32 w, w, 0, 0x3210; "
                  "cvt.u16.u32 %s, w; } ",
                  t, x, t);
  }
  return text.length
             ? ir_format(ir, "{ %s%s%.*s %.*s, %s, %s; }", text_string(&text), guard,
                         PTX_SPAN(s->name), PTX_SPAN(s->operands[0]), operands[0], operands[1])
             : NULL;
}

// What must stand in place of an instruction, or null if it may stay.
static const char *replacement(Ir *ir, const Registers *registers, const PtxStatement *s) {
  const PtxSpan *operands = s->operands;
  const char *guard = s->guard.length ? ir_format(ir, "%.*s ", PTX_SPAN(s->guard)) : "";
  // For sm_90, CUDA 13.0 drops a 16-bit negation when it fuses the two minima or maxima after it.
  // It may also lose the sign of a loop's end when it unrolls that loop.
  int bits = is_instruction(ir, s, "neg.s16", 2) ? 16 : 0;
  if (is_instruction(ir, s, "neg.s32", 2) &&
      map_get(&registers->compared, register_key(operands[0])))
    bits = 32;
  if (bits)
    return ir_format(ir, "%snot.b%d \t%.*s, %.*s;\n\t%sadd.s%d \t%.*s, %.*s, 1;", guard, bits,
                     PTX_SPAN(operands[0]), PTX_SPAN(operands[1]), guard, bits,
                     PTX_SPAN(operands[0]), PTX_SPAN(operands[0]));
  // For sm_90, CUDA 12.9 to 13.5 may make 2 * x + 4 * (y * stride) into
  // 2 * (x + y * (4 * stride)). They do not look into a funnel shift.
  if (is_instruction(ir, s, "shl.b32", 3) && is_number(operands[2]) &&
      map_get(&registers->products, register_key(operands[1])))
    return ir_format(ir, "%sshf.l.wrap.b32 \t%.*s, 0, %.*s, %.*s;", guard, PTX_SPAN(operands[0]),
                     PTX_SPAN(operands[1]), PTX_SPAN(operands[2]));
  return with_hidden_negations(ir, registers, s, guard);
}

// Whether it is a kind of instruction that the patches look for, in a form that they do not know.
static bool has_unknown_spelling(const PtxStatement *s) {
  static const char *const known[] = {"neg.s16",    "neg.s32",    "neg.s64",    "shl.b16",
                                      "shl.b32",    "shl.b64",    "mul.lo.s16", "mul.lo.s32",
                                      "mul.lo.s64", "mul.lo.u16", "mul.lo.u32", "mul.lo.u64"};
  if (s->kind != PTX_INSTRUCTION ||
      !(has_ends(s->name, "neg", "") || has_ends(s->name, "shl", "") ||
        has_ends(s->name, "mul.lo", "")))
    return false;
  for (int i = 0; i < COUNT_OF(known); i++)
    if (ptx_is(s->name, known[i])) return false;
  // Floats, as in `neg.ftz.f32` and `neg.bf16`, need no patch.
  size_t length = (size_t)s->name.length;
  return !memmem(s->name.start, length, ".f", 2) && !memmem(s->name.start, length, ".bf", 3);
}

static bool starts_line(const char *text, const char *at) {
  while (at > text && (at[-1] == ' ' || at[-1] == '\t')) at--;
  return at == text || at[-1] == '\n';
}

// The text that replaces the statement on older devices, or null. The runtime erases the line up to
// that text, so the statement must be alone on its line.
static const char *fallback_of(Ir *ir, const char *text, const PtxStatement *s) {
  const char *at = s->whole.start + s->whole.length;
  at += strspn(at, " \t");
  if (strncmp(at, WEFT_PTX_BELOW, strlen(WEFT_PTX_BELOW)) != 0) return NULL;
  at += strlen(WEFT_PTX_BELOW);
  size_t digits = strspn(at, "0123456789");
  if (!digits || at[digits] != ':' || !starts_line(text, s->whole.start) ||
      memchr(s->whole.start, '\n', (size_t)s->whole.length))
    ir_bug(ir, "the runtime could not replace `%.*s` on older devices", PTX_SPAN(s->whole));
  at += digits + 1;
  return arena_string(&ir->arena, at, strcspn(at, "\n"));
}

static bool needs_fallback(const Target *target, const PtxStatement *s) {
  for (int i = 0; i < COUNT_OF(newer_instructions); i++)
    if (target->cuda_oldest < newer_instructions[i].capability &&
        has_ends(s->name, newer_instructions[i].prefix, newer_instructions[i].suffix))
      return true;
  return false;
}

typedef struct Counts {
  int kernels, targets, fallbacks;
} Counts;

// Checks that nothing is left to patch, in the fallbacks too.
static Counts check_statements(Ir *ir, const Target *target, const char *text) {
  Counts counts = {0};
  Registers registers = {0};
  PtxReader reader = {ir, text};
  for (PtxStatement s; ptx_next(&reader, &s);) {
    if (starts_function(&s)) registers = find_registers(reader);
    if (replacement(ir, &registers, &s) || has_unknown_spelling(&s))
      ir_bug(ir, "`%.*s` is in the PTX, and may be assembled wrongly", PTX_SPAN(s.whole));
    const char *fallback = fallback_of(ir, text, &s);
    if (fallback)
      counts.fallbacks += 1 + check_statements(ir, target, fallback).fallbacks;
    else if (needs_fallback(target, &s))
      ir_bug(ir, "`%.*s` has no fallback for older devices", PTX_SPAN(s.whole));
    counts.kernels += ptx_is(s.name, ".entry");
    counts.targets += ptx_is(s.name, ".target");
  }
  return counts;
}

static void check_patched(Ir *ir, const Target *target, const char *ptx, int kernel_count) {
  Counts counts = check_statements(ir, target, ptx);
  if (counts.kernels != kernel_count || counts.targets != 1)
    ir_bug(ir, "the PTX has %d kernels and %d targets, in place of %d and 1", counts.kernels,
           counts.targets, kernel_count);
  // The runtime finds them by this search.
  int found = 0;
  for (const char *at = ptx; (at = strstr(at, WEFT_PTX_BELOW)); at++) found++;
  if (found != counts.fallbacks) ir_bug(ir, "a fallback in the PTX follows no statement");
}

// The line ends in a comment that holds its fallback, so nothing else may share it.
static const char *target_on_own_line(Ir *ir, const Target *target, const char *ptx, PtxSpan old) {
  return ir_format(ir, "%s%s%s", starts_line(ptx, old.start) ? "" : "\n", target_line(ir, target),
                   old.start[old.length] == '\n' ? "" : "\n");
}

const char *nvptx_patch(Ir *ir, const Target *target, const char *ptx, int kernel_count) {
  Text patched = {&ir->arena};
  Registers registers = {0};
  PtxReader reader = {ir, ptx};
  const char *copied = ptx;
  for (PtxStatement s; ptx_next(&reader, &s);) {
    if (starts_function(&s)) registers = find_registers(reader);
    bool retargets = ptx_is(s.name, ".target") && target->cuda_oldest < target->cuda_capability;
    const char *text =
        retargets ? target_on_own_line(ir, target, ptx, s.whole) : replacement(ir, &registers, &s);
    if (!text) continue;
    text_append(&patched, copied, (size_t)(s.whole.start - copied));
    text_add(&patched, text);
    copied = s.whole.start + s.whole.length;
  }
  text_add(&patched, copied);
  check_patched(ir, target, text_string(&patched), kernel_count);
  return text_string(&patched);
}

const char *nvptx_skip_header(Ir *ir, const char *ptx) {
  static const char *const header[] = {".version", ".target", ".address_size"};
  PtxReader reader = {ir, ptx};
  PtxStatement s;
  for (int i = 0; i < COUNT_OF(header); i++)
    if (!ptx_next(&reader, &s) || !ptx_is(s.name, header[i]))
      ir_bug(ir, "the PTX's header has no %s", header[i]);
  return reader.at + (*reader.at == '\n');
}
