// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.388)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.556)
WEIGHT(INTEGER, ISSUE, 1.5, 0.723)
WEIGHT(CONVERT, ISSUE, 3, 1.35)
WEIGHT(DIVIDE, ISSUE, 6, 5.42)
WEIGHT(MATH, ISSUE, 1, 0.375)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.19)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.78)
WEIGHT(UNPACKED, ISSUE, 1, 0.762) // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.04) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.18)
WEIGHT(ITERATIONS, ISSUE, 2, 1.7)
WEIGHT(THREADS, ISSUE, 30, 16.1)
WEIGHT(ROUNDS, ISSUE, 20, 14.3)       // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.27) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 2.78)    // In blocks at an image's edge.
WEIGHT(COLD_CODE, ISSUE, 1, 0.749)    // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0588) // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.271)   // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.319)     // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 2.03)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.342)
WEIGHT(CROWDING, ISSUE, 0.1, 0.0715) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.693)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.354)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.565) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 6.45)
WEIGHT(GATHERED, ACCESSES, 4, 1.65)      // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 1.07) // or in a small or shared one.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 2.2)   // More for each row that a warp spans.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 1.71)
WEIGHT(BANKS, ACCESSES, 1, 0.811)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.261) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.18)         // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 16, 94.8)
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.12)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.133)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.716) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.483)
WEIGHT(READ, MEMORY, 1, 0.819)
WEIGHT(WRITTEN, MEMORY, 1, 0.862)
WEIGHT(RESIDENT, MEMORY, 0.25, 0.468) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.395)         // For global memory.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.175) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 2.25)
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0308)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.616)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0341)
WEIGHT(BARRIERS, WAITING, 1, 0.71)
WEIGHT(CHAIN, WAITING, 1.5, 2.05) // One thread's instructions.
WEIGHT(WAVES, WAITING, 200, 145)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.52)
WEIGHT(FOLD_THREADS, ISSUE, 40, 140)
WEIGHT(PRODUCTS, ISSUE, 1.5, 3.69) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1.16)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.22) // More for one whose blocks pass results on.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.239)         // Their threads are not along the first long axis.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0273)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.123)    // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0461) // Halvings below four subgroups.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.112)
WEIGHT(MEMBERS, RISK, 0.03, 0.024) // Their doublings.
