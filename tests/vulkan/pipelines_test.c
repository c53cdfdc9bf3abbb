// Whole pipelines through Vulkan: a very long one, crops, release and reuse, and a device's limit.
// Its arguments are patterns of programs, and last a folder where it saves their kernels.
#include "backends/spirv/spirv.h"
#include "compiler/driver/loader.h"
#include "runtime/core/internal.h"
#include "runtime/include/weft_vulkan_abi.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RUNTIME(name) ((__typeof__(&(name)))loader_symbol(loader, #name))

static Loader *loader;
static int checks, failures;
static char said[WEFT_MESSAGE_BYTES];

static void check(bool good, const char *name) {
  printf("%s %d - %s\n", good ? "ok" : "not ok", ++checks, name);
  if (!good && *said) printf("# %s\n", said);
  failures += !good;
  *said = 0;
}

static void remember(void *user_context, const char *message) {
  (void)user_context;
  (void)snprintf(said, sizeof said, "%s", message);
}

static ArgvFunction *load(const char *text, int kernels) {
  Compilation *c = compile(&(Request){"test.weft", text, strlen(text), .targets = "host-vulkan",
                                      .outputs = OUTPUT_BIT(OUTPUT_LOADABLE)});
  if (!c) exit(1);
  Text problem = {&c->ir->arena};
  ArgvFunction *call = c->status == STATUS_OK ? loader_add(loader, c, &problem) : NULL;
  if (!call || c->module->kernels.count < kernels) {
    printf("Bail out! no pipeline of %d kernels: %s%s\n", kernels, c->log, text_string(&problem));
    exit(1);
  }
  compilation_destroy(c);
  return call;
}

static halide_buffer_t *image(int bits, int width, int height) {
  halide_buffer_t *buffer =
      RUNTIME(weft_buffer_new)(halide_type_uint, bits, 2, (int32_t[]){width, height});
  if (!buffer) exit(1);
  return buffer;
}

static void release(void) {
  RUNTIME(halide_device_release)(NULL, RUNTIME(halide_vulkan_device_interface)());
}

static void test_long_pipeline(void) {
  enum { WIDTH = 37, STAGES = 200 };
  ArgvFunction *call = load("pipeline chain(src: u32[x, y]) -> (dst: u32[x, y]) {\n"
                            "  f[0](x, y) = src(x, y)\n"
                            "  for n in 0..200 { f[n + 1](x, y) = f[n](x, y) * 3 + n }\n"
                            "  dst(x, y) = f[200](x, y)\n"
                            "  schedule gpu {\n"
                            "    for n in 1..200 { f[n].compute_root().gpu_tile(x, xi, 8) }\n"
                            "    dst.gpu_tile(x, xi, 8)\n"
                            "  }\n"
                            "}\n",
                            STAGES);
  halide_buffer_t *src = image(32, WIDTH, 1), *dst = image(32, WIDTH, 1);
  bool good = true;
  for (uint32_t round = 0; good && round < 3; round++) {
    uint32_t *in = RUNTIME(weft_buffer_write)(src);
    for (uint32_t x = 0; x < WIDTH; x++) in[x] = x * round;
    const uint32_t *out = call((void *[]){src, dst}) ? NULL : RUNTIME(weft_buffer_read)(dst);
    good = out;
    for (uint32_t x = 0; good && x < WIDTH; x++) {
      uint32_t want = x * round;
      for (uint32_t n = 0; n < STAGES; n++) want = (want * 3) + n;
      good = out[x] == want;
    }
  }
  RUNTIME(weft_buffer_free)(src);
  RUNTIME(weft_buffer_free)(dst);
  check(good, "a pipeline of 200 kernels");
}

enum { SIDE = 64 };

// Computes a window of `dst` from the same window of `src`, both cropped on the device.
static bool cropped_call(ArgvFunction *call, halide_buffer_t *src, halide_buffer_t *dst, int min,
                         int extent) {
  halide_dimension_t window[] = {{min, extent, 1}, {3, 5, SIDE}};
  halide_buffer_t crops[2], *whole[] = {src, dst};
  bool good = true;
  for (int i = 0; i < 2; i++) {
    crops[i] = (halide_buffer_t){.type = src->type, .dimensions = 2, .dim = window};
    good &= !RUNTIME(halide_copy_to_device)(NULL, whole[i],
                                            RUNTIME(halide_vulkan_device_interface)()) &&
            !RUNTIME(halide_device_crop)(NULL, whole[i], &crops[i]);
  }
  good = good && !call((void *[]){&crops[0], &crops[1]});
  for (int i = 0; i < 2; i++) good &= !RUNTIME(halide_device_release_crop)(NULL, &crops[i]);
  dst->flags |= halide_buffer_flag_device_dirty;
  return good;
}

static bool crop_is_right(ArgvFunction *call, int min, int extent, bool release_midway) {
  halide_buffer_t *src = image(8, SIDE, SIDE), *dst = image(8, SIDE, SIDE);
  uint8_t *in = RUNTIME(weft_buffer_write)(src);
  for (int i = 0; i < SIDE * SIDE; i++) in[i] = (uint8_t)(i % 200);
  memset(RUNTIME(weft_buffer_write)(dst), 255, (size_t)SIDE * SIDE);
  bool good = cropped_call(call, src, dst, min, extent);
  if (release_midway) release();
  const uint8_t *out = RUNTIME(weft_buffer_read)(dst);
  good = good && out;
  for (int i = 0; good && i < SIDE * SIDE; i++) {
    int x = i % SIDE, y = i / SIDE;
    good = out[i] == (x >= min && x < min + extent && y >= 3 && y < 8 ? in[i] + 1 : 255);
  }
  RUNTIME(weft_buffer_free)(src);
  RUNTIME(weft_buffer_free)(dst);
  return good;
}

static void test_crops_and_release(void) {
  ArgvFunction *call = load("pipeline next(src: u8[x, y]) -> (dst: u8[x, y]) {\n"
                            "  dst(x, y) = src(x, y) + 1\n"
                            "  schedule gpu { dst.vectorize(x, 4).gpu_tile(x, y, xi, yi, 8, 2) }\n"
                            "}\n",
                            1);
  check(crop_is_right(call, 16, 32, false), "a crop at an aligned offset");
  check(crop_is_right(call, 1, 41, false), "a crop at an odd offset");
  check(crop_is_right(call, 7, 1, true), "buffers outlive halide_device_release");
  release();
  check(crop_is_right(call, 3, 50, false), "a call after halide_device_release");
}

static void test_long_loop(void) {
  ArgvFunction *call = load("pipeline total(n: i32) -> (dst: u32[x, y]) {\n"
                            "  dst(x, y) = u32(1)\n"
                            "  dst(x, y) = dst(x, y) * 3 + u32(r) over r in 0..n\n"
                            "  schedule gpu {\n"
                            "    dst.gpu_tile(x, xi, 8)\n"
                            "    dst.update(0).gpu_tile(x, xi, 8)\n"
                            "  }\n"
                            "}\n",
                            1);
  halide_buffer_t *dst = image(32, 1, 1);
  for (int32_t n = 2000000; n >= 2000; n /= 1000) {
    uint32_t want = 1;
    for (int32_t r = 0; r < n; r++) want = (want * 3) + (uint32_t)r;
    int code = call((void *[]){&n, dst});
    const uint32_t *out = code ? NULL : RUNTIME(weft_buffer_read)(dst);
    bool explained = code == halide_error_code_device_run_failed && strstr(said, "65,535");
    check(out ? *out == want : n > 65535 && explained,
          n > 65535 ? "a long loop is right or an error" : "and then a short one is right");
  }
  RUNTIME(weft_buffer_free)(dst);
}

typedef struct Saving {
  Compilation *compilation;
  const char *folder;
  int modules;
  bool failed;
} Saving;

static void save_kernels(void *data) {
  Saving *s = data;
  Ir *ir = s->compilation->ir;
  const FunctionList *kernels = &s->compilation->module->kernels;
  for (int i = 0; i < kernels->count; i++) {
    SpirvKernel best = spirv_compile(ir, &s->compilation->module->target.gpu, kernels->items[i]);
    // An older runtime follows the fallbacks alone, and does not know the upgrades' features.
    bool is_fallback = true;
    for (const SpirvKernel *code = &best; code; code = code->next) {
      bool is_upgrade = code->needs & WEFT_VK_UPGRADE_FEATURES;
      s->failed |= is_fallback == (is_upgrade || code->is_baseline);
      s->failed |=
          code->is_baseline && (code->next || code->needs & ((1 << WEFT_VK_FEATURE_COUNT) - 1));
      FILE *file = fopen(ir_format(ir, "%s/%d_%s.%s", s->folder, s->modules++,
                                   kernels->items[i]->name, is_upgrade ? "upgrade" : "spv"),
                         "wb");
      is_fallback &= code->needs >> WEFT_VK_FALLBACK & 1;
      s->failed |= !file || !fwrite(code->words, sizeof *code->words, code->module_words, file);
      s->failed |= file && fclose(file);
    }
  }
}

// Whether each program compiles is the program tests' business: some must not.
static void save_programs(const char *pattern, Saving *s) {
  glob_t found = {0};
  s->failed |= glob(pattern, 0, NULL, &found) != 0;
  for (size_t i = 0; i < found.gl_pathc; i++) {
    s->compilation = compile(&(Request){found.gl_pathv[i], .targets = "host-vulkan"});
    if (!s->compilation) exit(1);
    if (s->compilation->status == STATUS_OK)
      s->failed |= !diag_try(&s->compilation->ir->diag, save_kernels, s);
    compilation_destroy(s->compilation);
  }
  globfree(&found);
}

int main(int argc, char **argv) {
  Arena arena = {0};
  Text problem = {&arena};
  loader = loader_create(&problem);
  if (!loader) return printf("Bail out! %s\n", text_string(&problem)), 1;
  RUNTIME(halide_set_error_handler)(remember);
  halide_buffer_t *probe = image(8, 1, 1);
  if (RUNTIME(halide_device_malloc)(NULL, probe, RUNTIME(halide_vulkan_device_interface)()))
    return printf("1..0 # SKIP %s\n", said), 77;
  RUNTIME(weft_buffer_free)(probe);

  test_long_pipeline();
  test_crops_and_release();
  test_long_loop();
  release();
  loader_destroy(loader);

  Saving saving = {.folder = argv[argc - 1]};
  for (int i = 1; i < argc - 1; i++) save_programs(argv[i], &saving);
  if (argc > 2) check(!saving.failed && saving.modules, "the test programs' kernels are valid");
  arena_release(&arena);
  printf("1..%d\n", checks);
  return failures > 0;
}
