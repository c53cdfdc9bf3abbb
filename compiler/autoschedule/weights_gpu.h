// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.368)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.547)
WEIGHT(INTEGER, ISSUE, 1.5, 0.644)
WEIGHT(CONVERT, ISSUE, 3, 1.29)
WEIGHT(DIVIDE, ISSUE, 6, 5.66)
WEIGHT(MATH, ISSUE, 1, 0.386)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.08)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.86)
WEIGHT(UNPACKED, ISSUE, 1, 0.727) // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.07) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.16)
WEIGHT(ITERATIONS, ISSUE, 2, 1.62)
WEIGHT(THREADS, ISSUE, 30, 16.2)
WEIGHT(ROUNDS, ISSUE, 20, 14.4)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.277) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3)        // In blocks at an image's edge.
WEIGHT(COLD_CODE, ISSUE, 1, 0.683)     // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0582)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.276)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.326) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 2.03)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.378)
WEIGHT(CROWDING, ISSUE, 0.1, 0.0691) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.722)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.378)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.567) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 6.37)
WEIGHT(GATHERED, ACCESSES, 4, 1.65)      // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 1.07) // or in a small or shared one.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 2.14)  // More for each row that a warp spans.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 1.7)
WEIGHT(BANKS, ACCESSES, 1, 0.819)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.273) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.24)         // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 16, 94.4)
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.1)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.123)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.721) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.53)
WEIGHT(READ, MEMORY, 1, 0.838)
WEIGHT(WRITTEN, MEMORY, 1, 0.901)
WEIGHT(RESIDENT, MEMORY, 0.25, 0.481) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.397)         // For global memory.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.187) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 2.62)
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0305)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.618)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0355)
WEIGHT(BARRIERS, WAITING, 1, 0.704)
WEIGHT(CHAIN, WAITING, 1.5, 2.21) // One thread's instructions.
WEIGHT(WAVES, WAITING, 200, 161)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.55)
WEIGHT(FOLD_THREADS, ISSUE, 40, 58.5)
WEIGHT(PRODUCTS, ISSUE, 1.5, 3.57) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1.16)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.18) // More for one whose blocks pass results on.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.244)         // Their threads are not along the first long axis.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.027)   // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.122)    // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0462) // Halvings below four subgroups.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.109)
WEIGHT(MEMBERS, RISK, 0.03, 0.0245) // Their doublings.
