// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.312)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.8)
WEIGHT(INTEGER, ISSUE, 1.5, 0.952)
WEIGHT(CONVERT, ISSUE, 3, 1.8)
WEIGHT(DIVIDE, ISSUE, 6, 8.18)
WEIGHT(MATH, ISSUE, 1, 0.44)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.8)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.924)
WEIGHT(UNPACKED, ISSUE, 1, 0.86)  // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.26) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.65)
WEIGHT(ITERATIONS, ISSUE, 2, 2.6)
WEIGHT(THREADS, ISSUE, 30, 19.6)
WEIGHT(ROUNDS, ISSUE, 20, 17.4)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.181) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3.56)     // In blocks at an image's edge.
WEIGHT(COLD_CODE, ISSUE, 1, 0.846)     // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0566)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.358)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.26) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 2)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.276)
WEIGHT(STARVED, ISSUE, 0.5, 0.465)   // Instructions, times the halvings below 16 warps at once.
WEIGHT(CROWDING, ISSUE, 0.1, 0.0866) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.649)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.389)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.672) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 5.91)
WEIGHT(GATHERED, ACCESSES, 4, 2.42)      // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 1.07) // or in a small or shared one.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 1.99)  // More for each row that a warp spans.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 1.51)
WEIGHT(BANKS, ACCESSES, 1, 0.881)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.386) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.8)          // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 16, 78.2)
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.62)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.127)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.435) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.612)
WEIGHT(READ, MEMORY, 1, 0.88)
WEIGHT(WRITTEN, MEMORY, 1, 0.816)
WEIGHT(RESIDENT, MEMORY, 0.25, 0.527) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.474)         // For global memory.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.123) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 1.03)
WEIGHT(FOLD_STEPS, WAITING, 100, 302) // Vectors that one thread of a fold takes.
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0254)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.669)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.029)
WEIGHT(BARRIERS, WAITING, 1, 0.827)
WEIGHT(CHAIN, WAITING, 2, 1.18)        // One thread's instructions for one point,
WEIGHT(BESIDE_CHAIN, WAITING, 1, 2.05) // and for its others, which need not wait for those.
WEIGHT(WAVES, WAITING, 200, 178)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.76)
WEIGHT(FOLD_THREADS, ISSUE, 40, 114)
WEIGHT(PRODUCTS, ISSUE, 1.5, 2.24) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.3)      // More for one whose blocks pass results on.
WEIGHT(PRODUCTS_LAUNCH, SERIAL, 4, 10.7) // And for a contraction to fill and drain its tiles.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.195)         // Their threads are not along the first long axis.
WEIGHT(CROSSED, RISK, 0.1, 0.087)        // Or not along the rows in which they store.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0317)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.0965)   // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0432) // Halvings below four subgroups.
WEIGHT(LARGE_BLOCKS, RISK, 0.05, 0.0396) // Doublings beyond eight.
WEIGHT(LOCKSTEP, RISK, 0.1,
       0.1) // One over the blocks that share a processor, if they have barriers.
WEIGHT(SPLIT_LINES, RISK, 0.05, 0.042) // Neighbouring blocks write parts of one cache line.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.0973)
WEIGHT(MEMBERS, RISK, 0.03, 0.0248) // Their doublings.
