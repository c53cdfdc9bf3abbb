// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.32)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.708)
WEIGHT(INTEGER, ISSUE, 1.5, 0.93)
WEIGHT(CONVERT, ISSUE, 3, 1.75)
WEIGHT(DIVIDE, ISSUE, 6, 8.38)
WEIGHT(MATH, ISSUE, 1, 0.45)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.74)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.869)
WEIGHT(UNPACKED, ISSUE, 1, 0.833) // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.22) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.6)
WEIGHT(ITERATIONS, ISSUE, 2, 2.5)
WEIGHT(THREADS, ISSUE, 30, 18.9)
WEIGHT(ROUNDS, ISSUE, 20, 16.6)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.229) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3.56)     // In blocks at an image's edge.
WEIGHT(COLD_CODE, ISSUE, 1, 0.87)      // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0584)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.347)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.259) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 2.59)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.263)
WEIGHT(STARVED, ISSUE, 0.5, 0.491)   // Instructions, times the halvings below 16 warps at once.
WEIGHT(CROWDING, ISSUE, 0.1, 0.0807) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.617)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.382)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.672) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 5.86)
WEIGHT(GATHERED, ACCESSES, 4, 2.4)       // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 1.06) // or in a small or shared one.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 1.98)  // More for each row that a warp spans.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 1.46)
WEIGHT(BANKS, ACCESSES, 1, 0.908)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.375) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.76)         // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 16, 78.1)
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.62)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.132)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.434) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.604)
WEIGHT(READ, MEMORY, 1, 0.865)
WEIGHT(WRITTEN, MEMORY, 1, 0.814)
WEIGHT(RESIDENT, MEMORY, 0.25, 0.521) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.494)         // For global memory.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.122) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 1.03)
WEIGHT(FOLD_STEPS, WAITING, 100, 295) // Vectors that one thread of a fold takes.
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0251)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.669)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0294)
WEIGHT(BARRIERS, WAITING, 1, 0.841)
WEIGHT(CHAIN, WAITING, 2, 1.19)         // One thread's instructions for one point,
WEIGHT(BESIDE_CHAIN, WAITING, 1, 2.37)  // and for its others, which need not wait for those.
WEIGHT(STAGED_CHAIN, WAITING, 1, 0.862) // Likewise, in steps that have staged operands.
WEIGHT(WAVES, WAITING, 200, 178)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.75)
WEIGHT(FOLD_THREADS, ISSUE, 40, 116)
WEIGHT(PRODUCTS, ISSUE, 1.5, 2.22) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 0.993)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.33)     // More for one whose blocks pass results on.
WEIGHT(PRODUCTS_LAUNCH, SERIAL, 4, 10.7) // And for a contraction to fill and drain its tiles.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.19)          // Their threads are not along the first long axis.
WEIGHT(CROSSED, RISK, 0.1, 0.0825)       // Or not along the rows in which they store.
WEIGHT(PADDED, RISK, 0.05, 0.0651)       // Their boxes are rounded up.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0316)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.0962)   // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0434) // Halvings below four subgroups.
WEIGHT(LARGE_BLOCKS, RISK, 0.05, 0.0395) // Doublings beyond eight.
WEIGHT(LOCKSTEP, RISK, 0.1,
       0.0976) // One over the blocks that share a processor, if they have barriers.
WEIGHT(SPLIT_LINES, RISK, 0.05, 0.0413) // Neighbouring blocks write parts of one cache line.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.0958)
WEIGHT(MEMBERS, RISK, 0.03, 0.0239) // Their doublings.
