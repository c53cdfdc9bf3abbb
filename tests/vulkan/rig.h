// Builds kernels by hand, compiles them to SPIR-V and runs them through the Vulkan adapter alone.
// A program that uses this speaks TAP, and saves each module in the folder that is its argument.
#ifndef WEFT_TESTS_VULKAN_RIG_H
#define WEFT_TESTS_VULKAN_RIG_H

#include "ir/core/stmt.h"
#include "runtime/gpu/adapter.h"

enum { RIG_SLOTS = 128, READS = WEFT_SLOT_READS, WRITES = WEFT_SLOT_WRITES };

typedef struct Rig {
  Ir *ir;
  const weft_gpu_adapter *adapter;
  weft_gpu_link link;
  const char *folder;
  bool is_baseline; // The device runs only baseline forms. Otherwise kernels get none.
  int checks, failures, modules;

  // The kernel in hand.
  Function *function;
  Expr thread, block, global; // Along x; the last is the thread's number in the grid.
  uint32_t rows, planes;      // Blocks along y and z.
  uint64_t slots[RIG_SLOTS];
  weft_rows uploads[RIG_SLOTS]; // By slot.
  uint8_t access[RIG_SLOTS];
  weft_kernel kernel;
  const uint32_t *saved; // The module that is saved, without tables.
  size_t saved_bytes;
  weft_gpu_module module;
  void *program;
} Rig;

// Exits with a skip if there is no device.
Rig *rig_open(int argc, char **argv);
// Releases the device, and gives the exit status.
int rig_close(Rig *rig);
__attribute__((format(printf, 3, 4))) void rig_check(Rig *rig, bool good, const char *format, ...);

void rig_kernel(Rig *rig, int threads);
// Parameters. rig_run uploads each buffer, and downloads it if it is written.
Symbol *rig_buffer(Rig *rig, Type element, void *host, int64_t count, int access);
Expr rig_scalar(Rig *rig, Type type, uint64_t bits);
void rig_add(Rig *rig, Stmt *s);

// Runs the last passes on the kernel, which leave only the atomics that Vulkan has.
void rig_lower_atomics(Rig *rig);
// Compiles the kernel into `kernel` and `module`.
void rig_compile(Rig *rig);
// These give false with the reason in link.why. The first compiles, loads, launches and unloads.
bool rig_run(Rig *rig, uint32_t blocks);
bool rig_copy(Rig *rig, weft_direction direction, uint64_t target, uint64_t source, int64_t bytes);

// Shorthand for building kernels.
Expr rig_int(Rig *rig, int64_t value);
Expr rig_index(Rig *rig, Expr x, int64_t scale, int64_t offset);
// With lanes, these are dense from `index`.
Expr rig_load(Rig *rig, Symbol *buffer, Expr index, int lanes);
Stmt *rig_store(Rig *rig, Symbol *buffer, Expr index, Expr value);
Stmt *rig_block(Rig *rig, Stmt *const *list);
#define BLOCK(rig, ...) rig_block(rig, (Stmt *[]){__VA_ARGS__, NULL})
Stmt *rig_shared(Rig *rig, Symbol *buffer, int count, int offset, Stmt *body);

// Element `i` of an array, as tests/math/evaluate.h holds a lane.
uint64_t element_get(Type type, const void *array, int64_t i);
void element_set(Type type, void *array, int64_t i, uint64_t bits);

#endif
