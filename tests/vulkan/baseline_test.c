// Kernels that want more bindings, threads and shared memory than the least device has.
#include "runtime/gpu/vulkan/device.h"
#include "tests/vulkan/rig.h"

#include <string.h>

enum { MIB = 1 << 20, THREADS = 64, INPUTS = 20 };

// Gives a new parameter memory that the caller owns.
static Symbol *buffer_at(Rig *rig, Type element, uint64_t address, int access) {
  Symbol *buffer = rig_buffer(rig, element, NULL, 0, access);
  rig->slots[WEFT_SLOT_FIRST + rig->function->parameters.count - 1] = address;
  return buffer;
}

// Sums many inputs and a table into two outputs, which are the odd and even bytes of one block.
static void test_many_buffers(Rig *rig, uint64_t chunk_bytes, const char *where) {
  Ir *ir = rig->ir;
  weft_vk(&rig->link)->chunk_bytes = chunk_bytes;
  uint8_t inputs[INPUTS][THREADS], table[THREADS], both[(2 * THREADS) + 2];
  uint64_t block = 0;
  memset(both, 255, sizeof both);
  bool good = rig->adapter->allocate(&rig->link, sizeof both, &block) &&
              rig_copy(rig, WEFT_UPLOAD, block, (uintptr_t)both, sizeof both);
  rig_kernel(rig, THREADS);
  Symbol *odd = buffer_at(rig, TYPE_U8, block + 1, WRITES);
  buffer_at(rig, TYPE_U8, 0, READS); // An empty buffer has no address.
  for (int t = 0; t < THREADS; t++) table[t] = (uint8_t)(3 * t);
  Expr sum = rig_load(rig, symbol_data(ir, "table", TYPE_U8, table, sizeof table), rig->thread, 1);
  for (int i = 0; i < INPUTS; i++) {
    for (int t = 0; t < THREADS; t++) table[t] += inputs[i][t] = (uint8_t)((i * i) + (t * i));
    Symbol *in = rig_buffer(rig, TYPE_U8, inputs[i], THREADS, READS);
    sum = expr_op2(ir, OP_ADD, sum, rig_load(rig, in, rig->thread, 1));
  }
  Symbol *even = buffer_at(rig, TYPE_U8, block + 2, WRITES);
  Expr at = rig_index(rig, rig->thread, 2, 0);
  rig_add(rig, rig_store(rig, odd, at, sum));
  rig_add(rig, rig_store(rig, even, at, expr_op1(ir, OP_NOT, sum)));
  good =
      good && rig_run(rig, 1) && rig_copy(rig, WEFT_DOWNLOAD, (uintptr_t)both, block, sizeof both);
  for (int t = 0; t < THREADS; t++)
    good &= both[(2 * t) + 1] == table[t] && both[(2 * t) + 2] == 255 - table[t];
  good &= both[0] == 255 && both[sizeof both - 1] == 255;
  rig_check(rig, good && rig->adapter->free(&rig->link, block), "%d buffers %s", INPUTS + 3, where);
}

// Each block's threads swap values through the far end of a shared buffer, and keep one meanwhile.
static void test_large_blocks(Rig *rig, int threads, int shared_words, const int grid[3]) {
  Ir *ir = rig->ir;
  int count = threads * grid[0] * grid[1] * grid[2];
  int32_t *cells = ir_array(ir, int32_t, count);
  for (int i = 0; i < count; i++) cells[i] = i;
  rig_kernel(rig, threads);
  Expr block = rig_int(rig, 0);
  for (int axis = 2; axis >= 0; axis--) {
    Symbol *index = symbol_new(ir, "block", TYPE_I32, ROLE_BLOCK);
    index->dimension = axis;
    block = expr_op2(ir, OP_ADD, rig_index(rig, block, grid[axis], 0), expr_var(ir, index));
  }
  Expr at = expr_op2(ir, OP_ADD, rig_index(rig, block, threads, 0), rig->thread);
  Symbol *buffer = rig_buffer(rig, TYPE_I32, cells, count, READS | WRITES);
  Symbol *shared = symbol_buffer(ir, "shared", TYPE_I32, MEMORY_SHARED);
  Symbol *own = symbol_new(ir, "own", TYPE_I32, ROLE_VALUE);
  Expr other = rig_load(rig, shared, rig_index(rig, rig->thread, -1, shared_words - 1), 1);
  Stmt *body =
      BLOCK(rig, stmt_let(ir, own, rig_load(rig, buffer, at, 1)),
            rig_store(rig, shared, rig_index(rig, rig->thread, 1, shared_words - threads),
                      expr_var(ir, own)),
            stmt_new(ir, STMT_BARRIER),
            rig_store(rig, buffer, at,
                      expr_op2(ir, OP_ADD, rig_index(rig, other, 3, 0), expr_var(ir, own))));
  rig_add(rig, rig_shared(rig, shared, shared_words, 0, body));
  rig->rows = (uint32_t)grid[1];
  rig->planes = (uint32_t)grid[2];
  bool good = rig_run(rig, (uint32_t)grid[0]);
  for (int i = 0; i < count; i++)
    good &= cells[i] == i + (3 * (i - (2 * (i % threads)) + threads - 1));
  rig_check(rig, good, "%dx%dx%d blocks of %d threads that share %d bytes", grid[0], grid[1],
            grid[2], threads, 4 * shared_words);
}

// Writes the last word of each of `count` blocks.
static bool fills(Rig *rig, int count, int64_t bytes) {
  enum { MOST = 8 };
  uint64_t blocks[MOST] = {0};
  bool good = true;
  rig_kernel(rig, 1);
  for (int i = 0; i < count; i++) {
    good = good && rig->adapter->allocate(&rig->link, bytes, &blocks[i]);
    rig_add(rig, rig_store(rig, buffer_at(rig, TYPE_I32, blocks[i], WRITES),
                           rig_int(rig, (bytes / 4) - 1), rig_int(rig, i + 7)));
  }
  good = good && rig_run(rig, 1);
  for (int i = 0; i < count; i++) {
    int32_t last = 0;
    good = good && rig_copy(rig, WEFT_DOWNLOAD, (uintptr_t)&last, blocks[i] + bytes - 4, 4) &&
           last == i + 7;
    good &= rig->adapter->free(&rig->link, blocks[i]);
  }
  return good;
}

static void test_range(Rig *rig) {
  weft_vk(&rig->link)->properties.limits.maxStorageBufferRange = 2 * MIB;
  rig_check(rig, fills(rig, 4, (int64_t)2 * MIB), "four buffers as large as a binding");
  rig_check(rig, fills(rig, 8, MIB), "eight that are half as large");
  rig_check(rig, fills(rig, 1, (int64_t)8 * MIB), "one that is as large as all four");
  rig_check(rig, fills(rig, 3, (2 * MIB) + 4), "three that are each just too large");
  rig_check(rig,
            !fills(rig, 5, (int64_t)2 * MIB) && strstr(rig->link.why, rig->kernel.name) &&
                strstr(rig->link.why, "maxStorageBufferRange"),
            "more than all four hold is refused");
}

int main(int argc, char **argv) {
  Rig *rig = rig_open(argc, argv);
  test_many_buffers(rig, 0, "in chunks of their own");
  test_many_buffers(rig, (uint64_t)32 * MIB, "in one chunk");
  test_large_blocks(rig, 257, 4096, (int[]){3, 1, 1});
  test_large_blocks(rig, 1024, 4097, (int[]){3, 2, 1});
  test_large_blocks(rig, 130, 50000, (int[]){47, 2, 2});
  test_large_blocks(rig, 64, 50000, (int[]){3, 4, 9});
  test_range(rig);
  return rig_close(rig);
}
