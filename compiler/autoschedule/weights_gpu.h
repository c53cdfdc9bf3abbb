// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.316)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.476)
WEIGHT(INTEGER, ISSUE, 1.5, 0.666)
WEIGHT(CONVERT, ISSUE, 3, 1.92)
WEIGHT(DIVIDE, ISSUE, 6, 7.47)
WEIGHT(MATH, ISSUE, 1, 0.502)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.11)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 1.15)
WEIGHT(UNPACKED, ISSUE, 1, 0.669) // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.13) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.38)
WEIGHT(ITERATIONS, ISSUE, 2, 2.94)
WEIGHT(THREADS, ISSUE, 30, 16.2)
WEIGHT(ROUNDS, ISSUE, 20, 13.6)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.236) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3.64)     // In blocks at an image's edge.
WEIGHT(WRAPPED_LOADS, ISSUE, 6, 5.47)  // More if that repeats or mirrors.
WEIGHT(COLD_CODE, ISSUE, 1, 0.694)     // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0661)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.405)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.277) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 3.62)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.273)
WEIGHT(UNEVEN, ISSUE, 0.3, 0.273)    // Instructions, times the share of the block that has none.
WEIGHT(STARVED, ISSUE, 0.5, 0.508)   // Instructions, times the halvings below 16 warps at once.
WEIGHT(CROWDING, ISSUE, 0.1, 0.0567) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.648)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.423)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.655) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 3.66)
WEIGHT(GATHERED, ACCESSES, 4, 2.07)          // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 1.07)     // or in a small or shared one.
WEIGHT(SQUEEZED_GATHERS, ACCESSES, 4, 5.19)  // More, as far as shared memory takes the first cache,
WEIGHT(SQUEEZED_LINES, ACCESSES, 0.5, 0.765) // and likewise for lines.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 1.33)      // More for each row that a warp spans.
WEIGHT(SHORT_MEMBER_ROWS, ACCESSES, 1, 0.468)   // Likewise for a member's loads,
WEIGHT(SHORT_SHARED_ROWS, ACCESSES, 0.3, 0.126) // and for any stage in shared memory.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 2.11)
WEIGHT(BANKS, ACCESSES, 1, 0.68)             // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.547) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.81)         // Accesses across its rows.
WEIGHT(FOLD_GATHERS, ACCESSES, 4, 2.78) // More for a fold, whose threads take neighbouring steps.
WEIGHT(ATOMICS, ACCESSES, 40, 106)      // Those that data picks for each thread,
WEIGHT(ATOMIC_LINES, ACCESSES, 8, 5.77) // and the lines of any.
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 4.17)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.252)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.271) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.452)
WEIGHT(READ, MEMORY, 1, 0.679)
WEIGHT(WRITTEN, MEMORY, 1, 0.617)
WEIGHT(SHORT_RUNS, MEMORY, 0.3, 0.265) // Bytes, times the other runs that share their lines.
WEIGHT(RESIDENT, MEMORY, 0.25, 0.298)  // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.418)         // For global memory.
WEIGHT(STEP_WAITS, WAITING, 0.5, 0.372)  // More for an operand that is not fetched a step ahead.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.187) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 1.45)
WEIGHT(FOLD_STEPS, WAITING, 100, 138) // Vectors that one thread of a fold takes.
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0278)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.166)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0296)
WEIGHT(BARRIERS, WAITING, 1, 0.829)
WEIGHT(CHAIN, WAITING, 2, 1.34)         // One thread's instructions for one point,
WEIGHT(BESIDE_CHAIN, WAITING, 1, 2.75)  // and for its others, which need not wait for those.
WEIGHT(STAGED_CHAIN, WAITING, 1, 0.863) // Likewise, in steps that have staged operands.
WEIGHT(WAVES, WAITING, 200, 157)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.82)
WEIGHT(FOLD_THREADS, ISSUE, 40, 42.1)
WEIGHT(FOLD_CODE, ISSUE, 0.3, 0.193) // More for each instruction of a fold or of its followers,
WEIGHT(FOLD_LONG_CODE, ISSUE, 0.3, 0.102) // times the doublings of a thread's tile,
WEIGHT(FOLD_TAILS, ISSUE, 1, 2.49)        // and times the share of the tiles that are not full.
WEIGHT(PRODUCTS, ISSUE, 1.5, 2.18)        // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1.62)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.66)     // More for one whose blocks pass results on.
WEIGHT(PRODUCTS_LAUNCH, SERIAL, 4, 11.5) // And for a contraction to fill and drain its tiles.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.232)         // Their threads are not along the first long axis.
WEIGHT(CROSSED, RISK, 0.1, 0.0739)       // Or not along the rows in which they store.
WEIGHT(PADDED, RISK, 0.05, 0.0819)       // Their boxes are rounded up.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0308)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.0956)   // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0253) // Halvings below four subgroups.
WEIGHT(LARGE_BLOCKS, RISK, 0.05, 0.0401) // Doublings beyond eight.
WEIGHT(LOCKSTEP, RISK, 0.1,
       0.122) // One over the blocks that share a processor, if they have barriers.
WEIGHT(SPLIT_LINES, RISK, 0.05, 0.0317) // Neighbouring blocks write parts of one cache line.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.0721)
WEIGHT(MEMBERS, RISK, 0.03, 0.0224) // Their doublings.
