// The patches to PTX apply whatever its white space, and text that they might miss is an error.
// tests/programs/regressions checks each of them on what LLVM writes today.
#include "backends/llvm/nvptx_text.h"
#include "tests/backend/harness.h"

#include <string.h>

// In these texts, a space may be any white space, and `~` any or none.
static const char HEADER[] = ".version 6.3 .target sm_35 .address_size 64 ";
static const char KERNEL[] = ".visible .entry k~(~.param .u32 x~)~.reqntid 8~,~1~,~1~{~";

static const struct {
  const char *name, *space, *optional;
} spacings[] = {
    {"the least white space", " ", ""},
    {"tabs", " \t", "\t"},
    {"a line for each token", "\r\n", "\n"},
    {"comments", " /* neg.s16 a, b; */ ", "// shl.b32 {\n"},
};

static const struct {
  const char *name, *before, *after; // `after` is null if nothing may change.
} patches[] = {
    {"a negation", "neg.s16 %rs2~,~%rs1~;", "not.b16 %rs2, %rs1; add.s16 %rs2, %rs2, 1;"},
    {"a guarded negation after a label", "$L1~:~@~!~%p1 neg.s16 %rs2~,~%rs1~;",
     "$L1: @!%p1 not.b16 %rs2, %rs1; @!%p1 add.s16 %rs2, %rs2, 1;"},
    {"a negation in a block", "{~.reg .b16 t~;~mov.b32~{~t~,~_~}~,~%r1~;~neg.s16 %rs1~,~t~;~}",
     "{ .reg .b16 t; mov.b32 {t, _}, %r1; not.b16 %rs1, t; add.s16 %rs1, %rs1, 1; }"},
    {"a negated end of a loop", "neg.s32 %r2~,~%r1~;~setp.eq.s32 %p1~,~%r2~,~%r3~;",
     "not.b32 %r2, %r1; add.s32 %r2, %r2, 1; setp.eq.s32 %p1, %r2, %r3;"},
    {"other negations", "neg.s32 %r2~,~%r1~;~neg.ftz.f32 %f2~,~%f1~;~neg.bf16 %rs2~,~%rs1~;"},
    {"a negation before two maxima",
     "neg.s32 %r2~,~%r1~;~max.s32 %r4~,~%r3~,~%r2~;~max.s32 %r6~,~%r4~,~%r5~;",
     "neg.s32 %r2, %r1; { .reg .b32 second; prmt.b32 second, %r2, 0, 0x3210; "
     "max.s32 %r4, %r3, second; } max.s32 %r6, %r4, %r5;"},
    {"a product in a loop of minima",
     "mul.lo.s32 %r3~,~%r1~,~%r2~;~min.s32 %r5~,~%r3~,~%r4~;~mov.u32 %r4~,~%r5~;",
     "mul.lo.s32 %r3, %r1, %r2; { .reg .b32 first; prmt.b32 first, %r3, 0, 0x3210; "
     "min.s32 %r5, first, %r4; } mov.u32 %r4, %r5;"},
    {"a clamped difference",
     "sub.s32 %r3~,~%r1~,~%r2~;~max.s32 %r4~,~%r3~,~0~;~min.s32 %r5~,~%r4~,~9~;"},
    {"a shifted product", "mul.lo.s32 %r3~,~%r1~,~%r2~;~shl.b32 %r4~,~%r3~,~2~;",
     "mul.lo.s32 %r3, %r1, %r2; shf.l.wrap.b32 %r4, 0, %r3, 2;"},
    {"a shift before its product", "@%p1 shl.b32 %r4~,~%r3~,~2~;~mul.lo.s32 %r3~,~%r1~,~%r2~;",
     "@%p1 shf.l.wrap.b32 %r4, 0, %r3, 2; mul.lo.s32 %r3, %r1, %r2;"},
    {"a shifted multiple", "mul.lo.s32 %r3~,~%r1~,~-3~;~shl.b32 %r4~,~%r3~,~2~;"},
    {"a shift by a register", "mul.lo.s32 %r3~,~%r1~,~%r2~;~shl.b32 %r4~,~%r3~,~%r1~;"},
    {"another function's product",
     "mul.lo.s32 %r3~,~%r1~,~%r2~;~}~.func f~(~)~{~shl.b32 %r4~,~%r3~,~2~;"},
    {"addresses", "ld.shared::cta.v2.u32~{~%r1~,~%r2~}~,~[~%r3~+~-8~]~;"},
};

static const struct {
  const char *body, *error;
} refusals[] = {
    {"neg.i16 %rs2, %rs1;", "assembled wrongly"},
    {"mul.lo.b32 %r3, %r1, %r2;", "assembled wrongly"},
    {"neg .s16 %rs2, %rs1;", "not an operand"},
    {"mov.b16 %rs1, 0 neg.s16 %rs2, %rs1;", "not an operand"},
    {"ld.u32 %r1, [%rd1; ret;", "not an operand"},
    {"shl.b32 %r2, %r1;", "should have 3 operands"},
    {".novel 1 neg.s16 %rs2, %rs1;", "directive is unknown"},
    {"#include <x>", "not a token"},
    {"/* ret;", "does not end"},
    {".reg .b32 %r1", "ends inside a statement"},
    {"} .entry other() {", "has 2 kernels"},
    {"\ndp4a.s32.s32 a, b, c, d;\n", "no fallback"},
    {"\natom.shared.add.f64 c, [a], b;\n", "no fallback"},
    {"\nred.global.add.f64 [a], b;\n", "no fallback"},
    {"\nret; dp4a.s32.s32 a, b, c, d; // below 61: ret;\n", "could not replace"},
    {"\ndp4a.s32.s32 a, b,\n c, d; // below 61: ret;\n", "could not replace"},
    {"\ndp4a.s32.s32 a, b, c, d; // below 61 ret;\n", "could not replace"},
    {"\ndp4a.s32.s32 a, b, c, d; // below 61: neg.s16 a, b;\n", "assembled wrongly"},
    {"\nret;\n// below 61: exit;\n", "follows no statement"},
};

typedef struct Attempt {
  Ir *ir;
  const char *text;
} Attempt;

static void run_patches(void *data) {
  Attempt *a = data;
  Target target;
  const char *problem = target_parse(&a->ir->arena, "x86-64-linux-cuda", &target);
  if (problem) ir_error(a->ir, (Pos){0}, "%s", problem);
  a->text = nvptx_patch(a->ir, &target, a->text, 1);
}

// A kernel with that body, once patched; or null after an error.
static const char *patched(Ir *ir, const char *body, int spacing) {
  Text text = {&ir->arena};
  for (const char *c = ir_format(ir, "%s%s%s~}", HEADER, KERNEL, body); *c; c++) {
    if (*c == ' ' || *c == '~')
      text_add(&text, *c == ' ' ? spacings[spacing].space : spacings[spacing].optional);
    else
      text_append(&text, c, 1);
  }
  Attempt attempt = {ir, text_string(&text)};
  return diag_try(&ir->diag, run_patches, &attempt) ? attempt.text : NULL;
}

// Without white space and comments.
static const char *squeezed(Ir *ir, const char *c) {
  Text text = {&ir->arena};
  for (; *c; c++) {
    if (!strncmp(c, "/*", 2))
      c = strstr(c, "*/") + 1;
    else if (!strncmp(c, "//", 2))
      c += strcspn(c, "\n") - 1;
    else if (!strchr(" \t\r\n~", *c))
      text_append(&text, c, 1);
  }
  return text_string(&text);
}

static bool patch_applies(Ir *ir, int patch, int spacing) {
  static const char target[] = ".target sm_70 // below 70: .target sm_61 // below 61: "
                               ".target sm_60 // below 60: .target sm_35\n";
  const char *got = patched(ir, patches[patch].before, spacing);
  if (!got || !strstr(got, target)) return false;
  const char *body = patches[patch].after ? patches[patch].after : patches[patch].before;
  return !strcmp(squeezed(ir, nvptx_skip_header(ir, got)),
                 squeezed(ir, ir_format(ir, "%s%s}", KERNEL, body)));
}

int main(void) {
  Harness h = {0};
  harness_begin(&h, "host");
  for (int i = 0; i < COUNT_OF(patches); i++)
    for (int k = 0; k < COUNT_OF(spacings); k++)
      harness_check(&h, patch_applies(h.ir, i, k), "%s, with %s", patches[i].name,
                    spacings[k].name);
  for (int i = 0; i < COUNT_OF(refusals); i++) {
    harness_begin(&h, "host");
    const Diagnostic *error =
        patched(h.ir, refusals[i].body, 0) ? NULL : diag_first_error(&h.ir->diag);
    harness_check(&h,
                  error && error->severity == DIAG_BUG && strstr(error->message, refusals[i].error),
                  "refusal %d: %s", i, refusals[i].error);
  }
  return harness_end(&h);
}
