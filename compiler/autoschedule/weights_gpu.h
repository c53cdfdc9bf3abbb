// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.367)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.586)
WEIGHT(INTEGER, ISSUE, 1.5, 0.779)
WEIGHT(CONVERT, ISSUE, 3, 1.29)
WEIGHT(DIVIDE, ISSUE, 6, 8.75)
WEIGHT(MATH, ISSUE, 1, 0.354)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.82)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.966)
WEIGHT(UNPACKED, ISSUE, 1, 0.831)  // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 0.833) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.1)
WEIGHT(ITERATIONS, ISSUE, 2, 3.31)
WEIGHT(THREADS, ISSUE, 30, 12.5)
WEIGHT(ROUNDS, ISSUE, 20, 16.3)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.138) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3.21)     // In blocks at an image's edge.
WEIGHT(COLD_CODE, ISSUE, 1, 0.74)      // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0445)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.233)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.288) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 2)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.221)
WEIGHT(CROWDING, ISSUE, 0.1, 0.0587) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.601)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.241)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.623) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 5.87)
WEIGHT(GATHERED, ACCESSES, 4, 1.96)       // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 0.709) // or in a small or shared one.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 2.34)   // More for each row that a warp spans.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 1.82)
WEIGHT(BANKS, ACCESSES, 1, 0.802)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.344) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.4)          // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 16, 98.4)
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 2.47)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.106)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.696) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.417)
WEIGHT(READ, MEMORY, 1, 0.813)
WEIGHT(WRITTEN, MEMORY, 1, 0.779)
WEIGHT(RESIDENT, MEMORY, 0.25, 0.488) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.27)         // For global memory.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.12) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 0.599)
WEIGHT(FOLD_STEPS, WAITING, 100, 338) // Vectors that one thread of a fold takes.
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0245)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.613)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0298)
WEIGHT(BARRIERS, WAITING, 1, 0.74)
WEIGHT(CHAIN, WAITING, 2, 1.11)        // One thread's instructions for one point,
WEIGHT(BESIDE_CHAIN, WAITING, 1, 3.08) // and for its others, which need not wait for those.
WEIGHT(WAVES, WAITING, 200, 125)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.4)
WEIGHT(FOLD_THREADS, ISSUE, 40, 189)
WEIGHT(PRODUCTS, ISSUE, 1.5, 2.22) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1.08)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 2.11)   // More for one whose blocks pass results on.
WEIGHT(PRODUCTS_LAUNCH, SERIAL, 4, 12) // And for a contraction to fill and drain its tiles.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.305)         // Their threads are not along the first long axis.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0243)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.0948)   // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0435) // Halvings below four subgroups.
WEIGHT(LARGE_BLOCKS, RISK, 0.05, 0.0329) // Doublings beyond eight.
WEIGHT(LOCKSTEP, RISK, 0.1,
       0.102) // One over the blocks that share a processor, if they have barriers.
WEIGHT(SPLIT_LINES, RISK, 0.05, 0.0365) // Neighbouring blocks write parts of one cache line.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.096)
WEIGHT(MEMBERS, RISK, 0.03, 0.0251) // Their doublings.
