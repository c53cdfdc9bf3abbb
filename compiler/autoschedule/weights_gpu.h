// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.556)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 1.3)
WEIGHT(INTEGER, ISSUE, 1.5, 1.15)
WEIGHT(CONVERT, ISSUE, 3, 1.45)
WEIGHT(DIVIDE, ISSUE, 6, 6.87)
WEIGHT(MATH, ISSUE, 1, 0.451)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.03)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.916)
WEIGHT(UNPACKED, ISSUE, 1, 0.794) // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.12) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.25)
WEIGHT(ITERATIONS, ISSUE, 2, 2.75)
WEIGHT(THREADS, ISSUE, 30, 14.7)
WEIGHT(ROUNDS, ISSUE, 20, 13.5)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.303) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 2.91)     // In blocks at an image's edge.
WEIGHT(SPILLS, ISSUE, 2, 2.03)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.315)
WEIGHT(CROWDING, ISSUE, 0.1, 0.103) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.586)            // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.7)         // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 2.64) // One for each thread.
WEIGHT(GATHERED, ACCESSES, 4, 1.94)          // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 1.19)     // or in a small or shared one.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 1.44)      // More for each row that a warp spans.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 1.02)
WEIGHT(BANKS, ACCESSES, 1, 0.634)    // Of shared memory.
WEIGHT(CONFLICTS, ACCESSES, 6, 3.39) // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 16, 89.1)
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.11)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.135)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.704) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.397)
WEIGHT(READ, MEMORY, 1, 0.809)
WEIGHT(WRITTEN, MEMORY, 1, 0.73)
WEIGHT(RESIDENT, MEMORY, 0.25, 0.481) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.427)          // For global memory.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.0993) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 1.69)
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0353)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.542)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0457)
WEIGHT(BARRIERS, WAITING, 1, 0.886)
WEIGHT(CHAIN, WAITING, 1.5, 2.85) // One thread's instructions.
WEIGHT(WAVES, WAITING, 200, 136)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.34)
WEIGHT(FOLD_THREADS, ISSUE, 40, 103)
WEIGHT(PRODUCTS, ISSUE, 1.5, 37.9) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 2.8)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.4) // More for one whose blocks pass results on.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)
