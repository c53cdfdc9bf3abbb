// The adapter: copies, large buffers, reused command buffers, limits, threads and release.
#include "runtime/gpu/vulkan/device.h"
#include "tests/vulkan/rig.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20 };

static bool says(const Rig *rig, const char *words) { return strstr(rig->link.why, words); }

static uint64_t allocate(Rig *rig, int64_t bytes) {
  uint64_t address = 0;
  return rig->adapter->allocate(&rig->link, bytes, &address) ? address : 0;
}

// Up, across and down again, with other pitches and odd offsets each time.
static void test_rows(Rig *rig, int64_t bytes, int64_t rows, int64_t gap) {
  const weft_gpu_adapter *adapter = rig->adapter;
  weft_gpu_link *link = &rig->link;
  int64_t pitch = bytes + gap, size = ((pitch + 3) * rows) + 8;
  uint8_t *source = ir_array(rig->ir, uint8_t, size), *result = ir_array(rig->ir, uint8_t, size);
  for (int64_t i = 0; i < size; i++) source[i] = (uint8_t)(i % 251 + 1);
  uint64_t a = allocate(rig, size), b = allocate(rig, size);
  bool good =
      adapter->copy(link, WEFT_UPLOAD,
                    &(weft_rows){(uintptr_t)source, a + 1, bytes, rows, pitch, pitch + 3}) &&
      adapter->copy(link, WEFT_ON_DEVICE,
                    &(weft_rows){a + 1, b + 7, bytes, rows, pitch + 3, pitch + 1}) &&
      adapter->copy(link, WEFT_DOWNLOAD,
                    &(weft_rows){b + 7, (uintptr_t)result, bytes, rows, pitch + 1, pitch}) &&
      adapter->wait(link);
  for (int64_t i = 0; i < size; i++)
    good &= result[i] == (i < rows * pitch && i % pitch < bytes ? source[i] : 0);
  rig_check(rig, good && adapter->free(link, a) && adapter->free(link, b),
            "%d rows of %d bytes, %d apart", (int)rows, (int)bytes, (int)gap);
}

static void test_large_buffer(Rig *rig) {
  enum { BYTES = 160 * MIB, STEP = 20 * MIB, THREADS = BYTES / STEP };
  uint8_t *data = calloc(BYTES, 1);
  if (!data) exit(1);
  rig_kernel(rig, THREADS);
  Symbol *buffer = rig_buffer(rig, TYPE_U8, data, BYTES, WRITES);
  rig_add(rig, rig_store(rig, buffer, rig_index(rig, rig->thread, STEP, STEP - 1),
                         expr_int(rig->ir, TYPE_U8, 5)));
  bool good = rig_run(rig, 1);
  for (int i = 1; i <= THREADS; i++) good &= data[(i * STEP) - 1] == 5 && data[(i * STEP) - 2] == 0;
  free(data);
  rig_check(rig, good, "a buffer of 160 MiB");
}

static void test_suballocation(Rig *rig) {
  enum { COUNT = 3000 };
  static uint64_t blocks[COUNT];
  const weft_vk_session *vk = weft_vk(&rig->link);
  bool good = true;
  for (int round = 1; round <= 2; round++) {
    for (int i = 0; i < COUNT; i += round) {
      if (round == 2) good &= rig->adapter->free(&rig->link, blocks[i]);
      blocks[i] = allocate(rig, 1 + (i * round % 700));
      good &= blocks[i] && blocks[i] % 256 == 0;
    }
  }
  for (int i = 0; i < COUNT; i++)
    for (int j = 0; j < COUNT; j++)
      good &= i == j || blocks[j] - blocks[i] > (uint64_t)(i * (i % 2 ? 1 : 2) % 700);
  good &= vk->held == vk->chunk_bytes;
  for (int i = 0; i < COUNT; i++) good &= rig->adapter->free(&rig->link, blocks[i]);
  rig_check(rig, good && !vk->held, "small blocks share one allocation, and never overlap");
}

// ---- Calls

enum { CHAIN = 20, WORDS = 256, CALLS = 100, WORKERS = 4 };

typedef struct Worker {
  Rig *rig;
  uint32_t step;
  bool good;
} Worker;

// Calls of launches that each need the last, with no wait between. Half of the calls repeat.
static void *run_chains(void *data) {
  Worker *worker = data;
  Rig *rig = worker->rig;
  const weft_gpu_adapter *adapter = rig->adapter;
  weft_gpu_link link = {adapter, .ordinal = -1};
  uint32_t words[WORDS] = {0}, total = 0;
  uint64_t buffers[2], slots[2][WEFT_SLOT_FIRST + 3] = {0};
  bool good = adapter->open(&link, true) && adapter->allocate(&link, sizeof words, &buffers[0]) &&
              adapter->allocate(&link, sizeof words, &buffers[1]) &&
              adapter->copy(&link, WEFT_UPLOAD,
                            &(weft_rows){(uintptr_t)words, buffers[0], sizeof words, 1}) &&
              adapter->wait(&link);
  for (uint32_t call = 0; good && call < CALLS; call++) {
    weft_launch launches[CHAIN];
    uint32_t step = worker->step + (call % 2 ? call : 0);
    for (int i = 0; i < CHAIN; i++) {
      memcpy(slots[i % 2] + WEFT_SLOT_FIRST, (uint64_t[]){buffers[i % 2], buffers[!(i % 2)], step},
             3 * sizeof(uint64_t));
      launches[i] = (weft_launch){0, {WORDS / 32, 1, 1}, slots[i % 2]};
    }
    total += step * CHAIN;
    good = adapter->submit(&link, &rig->module, rig->program, launches, CHAIN);
  }
  good = good &&
         adapter->copy(&link, WEFT_DOWNLOAD,
                       &(weft_rows){buffers[0], (uintptr_t)words, sizeof words, 1}) &&
         adapter->wait(&link) && adapter->free(&link, buffers[0]) &&
         adapter->free(&link, buffers[1]);
  for (int i = 0; i < WORDS; i++) good &= words[i] == total;
  if (link.device) adapter->close(&link);
  worker->good = good;
  return NULL;
}

static void test_chains(Rig *rig) {
  rig_kernel(rig, 32);
  Symbol *in = rig_buffer(rig, TYPE_U32, NULL, 0, READS);
  Symbol *out = rig_buffer(rig, TYPE_U32, NULL, 0, WRITES);
  Expr mirrored = rig_load(rig, in, rig_index(rig, rig->global, -1, WORDS - 1), 1);
  Expr step = rig_scalar(rig, TYPE_U32, 0);
  rig_add(rig, rig_store(rig, out, rig->global, expr_op2(rig->ir, OP_ADD, mirrored, step)));
  rig_compile(rig);
  bool good = rig->adapter->load(&rig->link, &rig->module, &rig->program);
  pthread_t threads[WORKERS];
  Worker workers[WORKERS];
  int started = 0;
  for (; good && started < WORKERS; started++) {
    workers[started] = (Worker){rig, (uint32_t)started + 1};
    if (pthread_create(&threads[started], NULL, run_chains, &workers[started])) exit(1);
  }
  for (int i = 0; i < started; i++) good &= !pthread_join(threads[i], NULL) && workers[i].good;
  if (started) rig->adapter->unload(&rig->link, rig->program);
  rig_check(rig, good, "chains of dependent launches from %d threads", WORKERS);
}

static void test_self_test(Rig *rig, const char *when) {
  const weft_gpu_adapter *adapter = rig->adapter;
  weft_gpu_link *link = &rig->link;
  uint32_t word = 0;
  void *program = NULL;
  int64_t nanoseconds = -1;
  uint64_t slots[WEFT_SLOT_FIRST + 2] = {[WEFT_SLOT_FIRST] = allocate(rig, 4), 1234};
  weft_launch launch = {0, {1, 1, 1}, slots};
  bool good = adapter->load(link, adapter->self_test, &program) &&
              adapter->time(link, adapter->self_test, program, &launch, &nanoseconds) &&
              rig_copy(rig, WEFT_DOWNLOAD, (uintptr_t)&word, slots[WEFT_SLOT_FIRST], 4);
  good = good && word == 1234 && nanoseconds >= 0;
  for (int i = 0; good && i < 5; i++)
    good = adapter->submit(link, adapter->self_test, program, &launch, 1) && adapter->wait(link);
  int kept = 0;
  for (int i = 0; i < WEFT_VK_BATCHES; i++) kept += weft_vk(link)->batches[i].key_words > 0;
  if (program) adapter->unload(link, program);
  rig_check(rig, good && kept == 1 && adapter->free(link, slots[WEFT_SLOT_FIRST]),
            "the self test runs %s, and is recorded once", when);
}

// ---- Limits

static void test_long_loop(Rig *rig, int outer, int inner) {
  Ir *ir = rig->ir;
  uint32_t result = 1, want = 1;
  rig_kernel(rig, 1);
  Symbol *buffer = rig_buffer(rig, TYPE_U32, &result, 1, READS | WRITES);
  Expr zero = rig_int(rig, 0);
  Stmt *s =
      rig_store(rig, buffer, zero,
                expr_op2(ir, OP_MUL, rig_load(rig, buffer, zero, 1), expr_int(ir, TYPE_U32, 3)));
  for (int i = 0; i < 2; i++)
    s = stmt_for(ir, symbol_new(ir, "i", TYPE_I32, ROLE_LOOP), zero,
                 rig_scalar(rig, TYPE_I32, i ? outer : inner), 0, s);
  rig_add(rig, s);
  for (int i = 0; i < outer * inner; i++) want *= 3;
  bool may_fail = weft_vk(&rig->link)->caps_loops && outer * inner > 60000;
  rig_check(rig, rig_run(rig, 1) ? result == want : may_fail && says(rig, "65,535"),
            "%d x %d iterations are right or an error", outer, inner);
}

static void test_refusals(Rig *rig) {
  const weft_gpu_adapter *adapter = rig->adapter;
  weft_gpu_link *link = &rig->link;
  double value = 0;
  rig_kernel(rig, 1);
  rig_add(rig, rig_store(rig, rig_buffer(rig, TYPE_F64, &value, 1, WRITES), rig_int(rig, 0),
                         expr_op1(rig->ir, OP_SQRT, rig_scalar(rig, TYPE_F64, 0))));
  int32_t features = weft_vk(link)->features;
  weft_vk(link)->features &= ~(1 << WEFT_VK_FLOAT64);
  rig_check(rig, !rig_run(rig, 1) && says(rig, "shaderFloat64") && says(rig, rig->kernel.name),
            "a missing feature is named");
  weft_vk(link)->features = features;

  rig->kernel.shared_bytes = MIB;
  if (!rig->is_baseline)
    rig_check(rig,
              !adapter->load(link, &rig->module, &rig->program) &&
                  says(rig, "maxComputeSharedMemorySize"),
              "too much shared memory is named");
  rig_check(rig, !allocate(rig, (int64_t)1 << 50) && *link->why, "a huge allocation fails");
  uint64_t block = allocate(rig, 256);
  uint8_t bytes[257];
  rig_check(rig,
            !rig_copy(rig, WEFT_DOWNLOAD, (uintptr_t)bytes, block, sizeof bytes) &&
                says(rig, "one allocation") && adapter->free(link, block),
            "a copy past a block's end fails");
}

static bool reopen(Rig *rig, const char *variable, const char *value) {
  if (rig->link.device) {
    rig->adapter->release(&rig->link, false);
    rig->adapter->close(&rig->link);
  }
  rig->link = (weft_gpu_link){rig->adapter, .ordinal = -1};
  setenv(variable, value, 1);
  bool opened = rig->adapter->open(&rig->link, true);
  unsetenv(variable);
  return opened;
}

// Exiting while such a driver compiles would crash.
static void test_first_run(Rig *rig) {
  const weft_gpu_adapter *adapter = rig->adapter;
  weft_gpu_link *link = &rig->link;
  const weft_vk_session *vk = weft_vk(link);
  uint64_t slots[WEFT_SLOT_FIRST + 2] = {[WEFT_SLOT_FIRST] = allocate(rig, 4)};
  weft_launch launch = {0, {1, 1, 1}, slots};
  void *program = NULL;
  bool good = adapter->load(link, adapter->self_test, &program);
  for (int run = 0; good && run < 2; run++) {
    bool waits = !run && vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    good = adapter->submit(link, adapter->self_test, program, &launch, 1) &&
           (vk->finished == vk->submitted) == waits && adapter->wait(link);
  }
  if (program) adapter->unload(link, program);
  rig_check(rig, good && adapter->free(link, slots[WEFT_SLOT_FIRST]),
            "only a kernel's first run on a CPU waits");
}

static void test_settings(Rig *rig) {
  rig_check(rig, !reopen(rig, "HL_VK_DEVICE_TYPE", "abacus") && says(rig, "abacus"),
            "HL_VK_DEVICE_TYPE");
  bool good = reopen(rig, "HL_VK_ALLOC_CONFIG", "8:2:0:0:0");
  uint64_t block = good ? allocate(rig, 100) : 0;
  good = block && weft_vk(&rig->link)->held == (uint64_t)2 * MIB;
  rig_check(rig,
            good && !allocate(rig, (int64_t)7 * MIB) && says(rig, "HL_VK_ALLOC_CONFIG") &&
                rig->adapter->free(&rig->link, block),
            "HL_VK_ALLOC_CONFIG");
}

int main(int argc, char **argv) {
  Rig *rig = rig_open(argc, argv);
  test_self_test(rig, "at first");
  test_rows(rig, 1, 1, 0);
  test_rows(rig, 3, 1000, 5);
  test_rows(rig, 5001, 2000, 300);
  test_rows(rig, (5 * MIB) + 1, 2, 1);
  test_large_buffer(rig);
  test_suballocation(rig);
  test_chains(rig);
  test_long_loop(rig, 10, 5000);
  test_long_loop(rig, 1, 70000);
  test_long_loop(rig, 300, 300);
  test_refusals(rig);
  test_first_run(rig);
  test_settings(rig);
  test_self_test(rig, "after a release");
  return rig_close(rig);
}
