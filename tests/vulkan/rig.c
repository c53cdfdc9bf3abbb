// See rig.h.
#include "tests/vulkan/rig.h"

#include "backends/spirv/spirv.h"
#include "lowering/passes.h"
#include "runtime/gpu/vulkan/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIP = 77 };

Rig *rig_open(int argc, char **argv) {
  Ir *ir = ir_create();
  if (!ir) exit(1);
  Rig *rig = ir_new(ir, Rig);
  rig->ir = ir;
  rig->folder = argc > 1 ? argv[1] : NULL;
  rig->adapter = weft_vulkan_adapter();
  rig->link = (weft_gpu_link){rig->adapter, .ordinal = -1};
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (!rig->adapter->open(&rig->link, true)) {
    printf("1..0 # SKIP %s\n", rig->link.why);
    exit(EXIT_SKIP);
  }
  rig->is_baseline = ~weft_vk(&rig->link)->features & WEFT_VK_IMPLIED_FEATURES;
  // As on a program's second device. Whole pipelines are tested on its first.
  weft_vk_device_of(&rig->link)->tag = (uint64_t)1 << 56;
  return rig;
}

int rig_close(Rig *rig) {
  rig->adapter->release(&rig->link, false);
  rig->adapter->close(&rig->link);
  printf("1..%d\n", rig->checks);
  int status = rig->failures > 0;
  ir_destroy(rig->ir);
  return status;
}

void rig_check(Rig *rig, bool good, const char *format, ...) {
  va_list args;
  va_start(args, format);
  printf("%s %d - %s\n", good ? "ok" : "not ok", ++rig->checks,
         arena_vformat(&rig->ir->arena, format, args));
  va_end(args);
  if (!good && *rig->link.why) printf("# %s\n", rig->link.why);
  rig->failures += !good;
  *rig->link.why = 0;
}

void rig_kernel(Rig *rig, int threads) {
  Ir *ir = rig->ir;
  rig->function = ir_new(ir, Function);
  *rig->function = (Function){ir_format(ir, "kernel_%d", rig->modules++), FUNCTION_KERNEL,
                              .access = rig->access + WEFT_SLOT_FIRST,
                              .body = stmt_new(ir, STMT_BLOCK), .threads = {threads, 1, 1}};
  rig->thread = expr_var(ir, symbol_new(ir, "thread", TYPE_I32, ROLE_THREAD));
  rig->block = expr_var(ir, symbol_new(ir, "block", TYPE_I32, ROLE_BLOCK));
  rig->global = expr_op2(ir, OP_ADD, rig_index(rig, rig->block, threads, 0), rig->thread);
  rig->rows = rig->planes = 1;
  memset(rig->slots, 0, sizeof rig->slots);
  memset(rig->uploads, 0, sizeof rig->uploads);
  memset(rig->access, 0, sizeof rig->access);
}

static int add_parameter(Rig *rig, Symbol *symbol) {
  ir_push(rig->ir, &rig->function->parameters, symbol);
  return WEFT_SLOT_FIRST + rig->function->parameters.count - 1;
}

Symbol *rig_buffer(Rig *rig, Type element, void *host, int64_t count, int access) {
  Symbol *symbol = symbol_buffer(rig->ir, "buffer", element, MEMORY_HEAP);
  int slot = add_parameter(rig, symbol);
  rig->access[slot] = (uint8_t)access;
  rig->uploads[slot] = (weft_rows){.source = (uintptr_t)host, .bytes = count * type_bytes(element)};
  return symbol;
}

Expr rig_scalar(Rig *rig, Type type, uint64_t bits) {
  Symbol *symbol = symbol_new(rig->ir, "scalar", type, ROLE_SCALAR);
  rig->slots[add_parameter(rig, symbol)] = bits;
  return expr_var(rig->ir, symbol);
}

void rig_add(Rig *rig, Stmt *s) { ir_push(rig->ir, &rig->function->body->children, s); }

static Module module_of(Rig *rig) {
  Module module = {.entry = ir_new(rig->ir, Function)};
  module.entry->body = stmt_new(rig->ir, STMT_BLOCK);
  target_parse(&rig->ir->arena, "host-vulkan", &module.target);
  ir_push(rig->ir, &module.kernels, rig->function);
  return module;
}

void rig_lower_atomics(Rig *rig) {
  Module module = module_of(rig);
  lower_atomics(rig->ir, &module);
  expand_operations(rig->ir, &module);
}

static void compile(void *data) {
  Rig *rig = data;
  const Function *f = rig->function;
  Module module = module_of(rig);
  const Device *gpu = &module.target.gpu;
  if (rig->is_baseline) add_baselines(rig->ir, &module);
  if (f->baseline) {
    spill_overflow(rig->ir, gpu, f->baseline);
    run_in_rounds(rig->ir, gpu, f->baseline);
  }
  SpirvKernel code = spirv_compile(rig->ir, gpu, f);
  rig->kernel = (weft_kernel){f->name,
                              code.words,
                              sizeof(uint32_t) * code.word_count,
                              rig->access,
                              WEFT_SLOT_FIRST + f->parameters.count,
                              {f->threads[0], f->threads[1], f->threads[2]},
                              code.shared_bytes,
                              code.needs};
  while (f->baseline && code.next) code = *code.next;
  rig->saved = code.words;
  rig->saved_bytes = sizeof(uint32_t) * code.module_words;
  rig->module = (weft_gpu_module){.pipeline = "test", .kernels = &rig->kernel, .kernel_count = 1};
}

void rig_compile(Rig *rig) {
  Ir *ir = rig->ir;
  if (!diag_try(&ir->diag, compile, rig)) {
    printf("Bail out! %s\n", vec_last(ir->diag.list).message);
    exit(1);
  }
  if (!rig->folder) return;
  FILE *file = fopen(ir_format(ir, "%s/%s.spv", rig->folder, rig->kernel.name), "wb");
  if (!file || !fwrite(rig->saved, rig->saved_bytes, 1, file) || fclose(file)) {
    printf("Bail out! cannot write to %s\n", rig->folder);
    exit(1);
  }
}

bool rig_copy(Rig *rig, weft_direction direction, uint64_t target, uint64_t source, int64_t bytes) {
  return rig->adapter->copy(&rig->link, direction, &(weft_rows){source, target, bytes, 1}) &&
         rig->adapter->wait(&rig->link);
}

bool rig_run(Rig *rig, uint32_t blocks) {
  const weft_gpu_adapter *adapter = rig->adapter;
  weft_gpu_link *link = &rig->link;
  rig_compile(rig);
  if (!adapter->load(link, &rig->module, &rig->program)) return false;
  bool good = true;
  for (int slot = 0; slot < RIG_SLOTS; slot++) {
    const weft_rows *host = &rig->uploads[slot];
    good = good && (!host->bytes ||
                    (adapter->allocate(link, host->bytes, &rig->slots[slot]) &&
                     rig_copy(rig, WEFT_UPLOAD, rig->slots[slot], host->source, host->bytes)));
  }
  weft_launch launch = {0, {blocks, rig->rows, rig->planes}, rig->slots};
  good = good && adapter->submit(link, &rig->module, rig->program, &launch, 1);
  for (int slot = 0; slot < RIG_SLOTS; slot++) {
    const weft_rows *host = &rig->uploads[slot];
    if (rig->access[slot] & WRITES)
      good = good && rig_copy(rig, WEFT_DOWNLOAD, host->source, rig->slots[slot], host->bytes);
    if (host->bytes) good &= adapter->free(link, rig->slots[slot]);
  }
  adapter->unload(link, rig->program);
  return good;
}

Expr rig_int(Rig *rig, int64_t value) { return expr_int(rig->ir, TYPE_I32, value); }

Expr rig_index(Rig *rig, Expr x, int64_t scale, int64_t offset) {
  if (scale != 1) x = expr_op2(rig->ir, OP_MUL, x, rig_int(rig, scale));
  return offset ? expr_op2(rig->ir, OP_ADD, x, rig_int(rig, offset)) : x;
}

static Expr dense(Rig *rig, Expr index, int lanes) {
  if (lanes == 1) return index;
  return expr_intern(rig->ir, &(ExprNode){OP_RAMP, type_with_lanes(index->type, lanes), .count = 2,
                                          .args = (Expr[]){index, rig_int(rig, 1)}});
}

Expr rig_load(Rig *rig, Symbol *buffer, Expr index, int lanes) {
  return expr_load(rig->ir, type_with_lanes(buffer->element, lanes), buffer,
                   dense(rig, index, lanes), expr_bool(rig->ir, true));
}

Stmt *rig_store(Rig *rig, Symbol *buffer, Expr index, Expr value) {
  return stmt_store(rig->ir, buffer, dense(rig, index, value->type.lanes), value);
}

Stmt *rig_block(Rig *rig, Stmt *const *list) {
  Stmt *block = stmt_new(rig->ir, STMT_BLOCK);
  for (; *list; list++) ir_push(rig->ir, &block->children, *list);
  return block;
}

Stmt *rig_shared(Rig *rig, Symbol *buffer, int count, int offset, Stmt *body) {
  Stmt *s = stmt_allocate(rig->ir, buffer, rig_int(rig, count), body);
  s->allocate.shared_offset = offset;
  return s;
}

uint64_t element_get(Type type, const void *array, int64_t i) {
  uint64_t bits = 0;
  memcpy(&bits, (const char *)array + (i * type_bytes(type)), type_bytes(type));
  return type_is_signed(type) ? (uint64_t)type_wrap(type, (int64_t)bits) : bits;
}

void element_set(Type type, void *array, int64_t i, uint64_t bits) {
  memcpy((char *)array + (i * type_bytes(type)), &bits, type_bytes(type));
}
