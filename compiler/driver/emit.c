// Makes each output that a request asks for.
#include "compiler/driver/emit.h"

#include "backends/interface/c_header.h"
#include "backends/llvm/codegen.h"
#include "backends/object/bundled_runtime.h"
#include "backends/object/coff.h"
#include "backends/object/elf_merge.h"
#include "compiler/driver/ptxas.h"
#include "compiler/driver/schedule_file.h"
#include "compiler/tools/report/report.h"
#include "ir/schedule/directive.h"

#include <string.h>

enum {
  ARCHIVES = OUTPUT_BIT(OUTPUT_STATIC_LIBRARY) | OUTPUT_BIT(OUTPUT_LOADABLE),
  OBJECTS = ARCHIVES | OUTPUT_BIT(OUTPUT_OBJECT),
  LISTINGS =
      OUTPUT_BIT(OUTPUT_ASSEMBLY) | OUTPUT_BIT(OUTPUT_LLVM_ASSEMBLY) | OUTPUT_BIT(OUTPUT_BITCODE),
};

static const char *const suffixes[OUTPUT_COUNT] = {
    [OUTPUT_STATIC_LIBRARY] = ".a",
    [OUTPUT_OBJECT] = ".o",
    [OUTPUT_C_HEADER] = ".h",
    [OUTPUT_REGISTRATION] = ".registration.cpp",
    [OUTPUT_ASSEMBLY] = ".s",
    [OUTPUT_LLVM_ASSEMBLY] = ".ll",
    [OUTPUT_BITCODE] = ".bc",
    [OUTPUT_DEVICE_CODE] = ".device_code",
    [OUTPUT_STMT] = ".stmt",
    [OUTPUT_SCHEDULE] = ".schedule",
    [OUTPUT_GRADIENT] = ".weft",
    [OUTPUT_CONCEPTUAL_STMT] = ".conceptual.stmt",
    [OUTPUT_LOOP_NEST] = ".loop_nest",
    [OUTPUT_STMT_HTML] = ".stmt.html",
    [OUTPUT_CONCEPTUAL_STMT_HTML] = ".conceptual.stmt.html",
    [OUTPUT_LOADABLE] = ".loadable.a",
};

static bool wants(const Session *s, OutputKind kind) {
  return s->request->outputs & OUTPUT_BIT(kind);
}

static const char *stem(const Session *s) {
  return s->request->stem ? s->request->stem : without_namespaces(s->result->function);
}

static const Platform *platform_of(const Session *s) { return s->runs.items[0].target.platform; }

static const char *output_suffix(OutputKind kind, const Platform *platform) {
  if (platform->os == OS_WINDOWS && kind == OUTPUT_STATIC_LIBRARY) return ".lib";
  return platform->os == OS_WINDOWS && kind == OUTPUT_OBJECT ? ".obj" : suffixes[kind];
}

static void add_named(Session *s, OutputKind kind, const char *name, Bytes bytes) {
  name = ir_format(s->ir, "%s%s", name, output_suffix(kind, platform_of(s)));
  ir_push(s->ir, &s->result->outputs, {kind, name, bytes.data, bytes.length});
}

// `run` is null for an output that serves all targets.
static void add_output(Session *s, OutputKind kind, const TargetRun *run, Bytes bytes) {
  bool is_one_of_several = run && s->runs.count > 1;
  add_named(s, kind,
            is_one_of_several ? ir_format(s->ir, "%s-%s", stem(s), run->spelling) : stem(s), bytes);
}

static void add_runtime_header(Session *s) {
  Member header = bundled_runtime_header();
  const Output *own = compilation_output(s->result, OUTPUT_C_HEADER);
  if (own && !strcmp(own->name, header.name))
    ir_error(s->ir, (Pos){0}, "%s is the runtime's header; choose another name with -n",
             header.name);
  ir_push(s->ir, &s->result->outputs,
          {OUTPUT_RUNTIME_HEADER, header.name, header.bytes.data, header.bytes.length});
}

// ELF's objects are merged, which is quick. The other formats' are compiled from one module.
static bool wants_one_module(const Session *s) {
  return wants(s, OUTPUT_OBJECT) && platform_of(s)->format != OBJECT_ELF;
}

static Bytes for_any_linker(const Session *s, Bytes object) {
  return platform_of(s)->format == OBJECT_COFF ? coff_without_fltused(s->ir, object) : object;
}

// `c` holds the pipeline, if there is one.
static void add_binaries(Session *s, const char *name, Codegen *c, bool with_runtime) {
  Ir *ir = s->ir;
  const Platform *platform = platform_of(s);
  MemberList members = {0};
  for (int i = 0; i < c->parts.count; i++)
    ir_push(ir, &members,
            {ir_format(ir, "%s.%d", without_namespaces(s->result->function), i),
             for_any_linker(s, c->parts.items[i].object)});
  if (members.count && wants(s, OUTPUT_LOADABLE))
    add_named(s, OUTPUT_LOADABLE, name, archive_write(ir, platform->format, members));
  if (with_runtime) {
    MemberList runtime = bundled_runtime(ir, platform);
    vec_each (member, runtime)
      ir_push(ir, &members, {member->name, for_any_linker(s, member->bytes)});
  }
  if (wants(s, OUTPUT_STATIC_LIBRARY))
    add_named(s, OUTPUT_STATIC_LIBRARY, name, archive_write(ir, platform->format, members));
  if (wants_one_module(s)) {
    Bytes runtime = with_runtime ? bundled_runtime_bitcode(platform) : (Bytes){0};
    add_named(s, OUTPUT_OBJECT, name,
              for_any_linker(s, codegen_one_object(c, &s->runs.items[0].target, runtime)));
  } else if (wants(s, OUTPUT_OBJECT)) {
    BytesList objects = {0};
    vec_each (member, members) ir_push(ir, &objects, member->bytes);
    add_named(s, OUTPUT_OBJECT, name, elf_merge(ir, objects, c->parts.count));
  }
}

void emit_runtime(Session *s) {
  add_binaries(s, s->request->runtime, &(Codegen){s->ir}, true);
  if (wants(s, OUTPUT_C_HEADER) && !s->request->path) add_runtime_header(s);
}

void emit_gradient(Session *s) {
  if (!wants(s, OUTPUT_GRADIENT)) return;
  const char *text = s->result->gradient->text;
  text = ir_format(s->ir, "%s%s\n", text, checksum_comment(&s->ir->arena, text, strlen(text)) + 1);
  add_output(s, OUTPUT_GRADIENT, NULL, (Bytes){text, strlen(text)});
}

static void add_text_outputs(Session *s, const TargetRun *run) {
  static const OutputKind reports[] = {OUTPUT_STMT, OUTPUT_CONCEPTUAL_STMT, OUTPUT_LOOP_NEST,
                                       OUTPUT_STMT_HTML, OUTPUT_CONCEPTUAL_STMT_HTML};
  for (int i = 0; i < COUNT_OF(reports); i++) {
    OutputKind kind = reports[i];
    if (!wants(s, kind)) continue;
    Text text = {&s->ir->arena};
    bool conceptual = kind == OUTPUT_CONCEPTUAL_STMT || kind == OUTPUT_CONCEPTUAL_STMT_HTML;
    if (OUTPUT_BIT(kind) & OUTPUT_PAGES)
      report_page(run->report, conceptual, s->result->function, s->request->profile_path, &text);
    else if (kind == OUTPUT_LOOP_NEST)
      report_loop_nest(run->report, &text);
    else
      report_stmt(run->report, conceptual, &text);
    add_output(s, kind, run, bytes_of_text(&text));
  }
  if (wants(s, OUTPUT_SCHEDULE)) {
    Text text = {&s->ir->arena};
    schedule_print(s->ir, run->pipeline, &run->target, &text);
    add_output(s, OUTPUT_SCHEDULE, run, bytes_of_text(&text));
  }
}

static void finish_device_code(Session *s, Variant *variant) {
  const Module *m = variant->module;
  if (target_has(&m->target, FEATURE_VULKAN)) {
    SpirvKernel *kernels = ir_array(s->ir, SpirvKernel, m->kernels.count);
    for (int i = 0; i < m->kernels.count; i++)
      kernels[i] = spirv_compile(s->ir, &m->target.gpu, m->kernels.items[i]);
    variant->spirv = kernels;
    session_step(s, "spirv");
  }
  if (variant->ptx && target_has(&m->target, FEATURE_CUDA_CUBIN) && s->request->outputs & OBJECTS) {
    variant->cubin = ptxas_assemble(s->ir, variant->ptx, m->target.cuda_capability);
    session_step(s, "ptxas");
  }
}

// Empty if there are no kernels.
static Bytes device_code(Ir *ir, const Variant *variant) {
  Text text = {&ir->arena};
  if (variant->ptx) text_add(&text, variant->ptx);
  for (int i = 0; variant->spirv && i < variant->module->kernels.count; i++) {
    text_format(&text, "%s; Kernel %s\n", i ? "\n" : "", variant->module->kernels.items[i]->name);
    spirv_disassemble(ir, &variant->spirv[i], &text);
  }
  return bytes_of_text(&text);
}

static void add_code_outputs(Session *s, Signature signature) {
  Ir *ir = s->ir;
  Codegen c = {ir, signature};
  c.unoptimized = s->request->unoptimized;
  c.wants_one_module = wants_one_module(s);
  c.wants_objects = s->request->outputs & (c.wants_one_module ? ARCHIVES : OBJECTS);
  c.wants_listings = s->request->outputs & LISTINGS;
  vec_each (run, s->runs) ir_push(ir, &c.variants, {run->module});
  codegen_functions(&c);
  session_step(s, "llvm");
  vec_each (variant, c.variants) finish_device_code(s, variant);
  if (s->request->outputs & (OBJECTS | LISTINGS)) codegen_interface(&c);

  for (int i = 0; i < s->runs.count; i++) {
    const TargetRun *run = &s->runs.items[i];
    const Variant *variant = &c.variants.items[i];
    const OutputKind kinds[] = {[LISTING_ASSEMBLY] = OUTPUT_ASSEMBLY,
                                [LISTING_LLVM_ASSEMBLY] = OUTPUT_LLVM_ASSEMBLY,
                                [LISTING_BITCODE] = OUTPUT_BITCODE};
    for (int k = 0; k < COUNT_OF(kinds); k++)
      if (wants(s, kinds[k]))
        add_output(s, kinds[k], run, codegen_listing(&c, variant, (Listing)k));
    if (wants(s, OUTPUT_DEVICE_CODE))
      add_output(s, OUTPUT_DEVICE_CODE, run, device_code(ir, variant));
  }
  if (s->request->outputs & OBJECTS) {
    vec_each (part, c.parts) ir_push(ir, &s->result->objects, part->object);
    add_binaries(s, stem(s), &c, !target_has(&s->runs.items[0].target, FEATURE_NO_RUNTIME));
  }
  session_step(s, "outputs");
}

void emit_pipeline(Session *s) {
  Ir *ir = s->ir;
  const Pipeline *pipeline = s->result->pipeline;
  Signature signature = signature_of(ir, s->result->module, s->result->function);
  s->result->argv_symbol = signature.symbols[PUBLIC_ARGV];
  s->result->metadata_symbol = signature.symbols[PUBLIC_METADATA];
  vec_each (run, s->runs) {
    Signature other = signature_of(ir, run->module, signature.name);
    if (!signature_equal(&signature, &other))
      ir_error(ir, pipeline->pos, "the pipeline's arguments differ from one target to the next");
    add_text_outputs(s, run);
  }
  if (wants(s, OUTPUT_C_HEADER)) {
    const char *direct = signature.functions[PUBLIC_DIRECT];
    if (strcmp(direct, without_namespaces(signature.name)) != 0)
      ir_warn(
          ir, pipeline->pos,
          "C or the runtime has taken the name `%s`, so the function is `%s`; -f gives it another",
          signature.name, direct);
    add_output(s, OUTPUT_C_HEADER, NULL, c_header(ir, &signature, s->runs.count > 1));
    add_runtime_header(s);
  }
  if (wants(s, OUTPUT_REGISTRATION))
    add_output(s, OUTPUT_REGISTRATION, NULL, c_registration(ir, &signature));
  if (s->request->outputs & (OBJECTS | LISTINGS | OUTPUT_BIT(OUTPUT_DEVICE_CODE)))
    add_code_outputs(s, signature);
}
