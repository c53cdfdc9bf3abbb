// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.329)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.502)
WEIGHT(INTEGER, ISSUE, 1.5, 0.619)
WEIGHT(CONVERT, ISSUE, 3, 1.67)
WEIGHT(DIVIDE, ISSUE, 6, 6.91)
WEIGHT(MATH, ISSUE, 1, 0.479)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.11)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 1.16)
WEIGHT(UNPACKED, ISSUE, 1, 0.691) // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.07) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.12)
WEIGHT(ITERATIONS, ISSUE, 2, 2.67)
WEIGHT(THREADS, ISSUE, 30, 14.8)
WEIGHT(ROUNDS, ISSUE, 20, 13.8)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.208) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3.97)     // In blocks at an image's edge.
WEIGHT(WRAPPED_LOADS, ISSUE, 6, 5.77)  // More if that repeats or mirrors.
WEIGHT(COLD_CODE, ISSUE, 1, 0.675)     // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0664)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.389)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.275) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 3.89)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.277)
WEIGHT(UNEVEN, ISSUE, 0.3, 0.274)    // Instructions, times the share of the block that has none.
WEIGHT(STARVED, ISSUE, 0.5, 0.519)   // Instructions, times the halvings below 16 warps at once.
WEIGHT(CROWDING, ISSUE, 0.1, 0.0581) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.685)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.455)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.693) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 3.71)
WEIGHT(GATHERED, ACCESSES, 4, 2.07)          // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 0.86)     // or in a small or shared one.
WEIGHT(SQUEEZED_GATHERS, ACCESSES, 4, 4.43)  // More, as far as shared memory takes the first cache,
WEIGHT(SQUEEZED_LINES, ACCESSES, 0.5, 0.769) // and likewise for lines.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 1.43)      // More for each row that a warp spans.
WEIGHT(SHORT_MEMBER_ROWS, ACCESSES, 1, 0.484)   // Likewise for a member's loads,
WEIGHT(SHORT_SHARED_ROWS, ACCESSES, 0.3, 0.122) // and for any stage in shared memory.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 2.19)
WEIGHT(BANKS, ACCESSES, 1, 0.653)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.537) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.59)         // Accesses across its rows.
WEIGHT(FOLD_GATHERS, ACCESSES, 4, 2.77) // More for a fold, whose threads take neighbouring steps.
WEIGHT(ATOMICS, ACCESSES, 40, 118)      // Those that data picks for each thread,
WEIGHT(ATOMIC_LINES, ACCESSES, 8, 6.04) // and the lines of any.
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.46)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.232)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.255) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.429)
WEIGHT(READ, MEMORY, 1, 0.672)
WEIGHT(WRITTEN, MEMORY, 1, 0.664)
WEIGHT(SHORT_RUNS, MEMORY, 0.3, 0.263) // Bytes, times the other runs that share their lines.
WEIGHT(RESIDENT, MEMORY, 0.25, 0.278)  // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.405)         // For global memory.
WEIGHT(STEP_WAITS, WAITING, 0.5, 0.383)  // More for an operand that is not fetched a step ahead.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.186) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 1.37)
WEIGHT(FOLD_STEPS, WAITING, 100, 125) // Vectors that one thread of a fold takes.
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0263)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.169)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.03)
WEIGHT(BARRIERS, WAITING, 1, 0.798)
WEIGHT(CHAIN, WAITING, 2, 1.14)         // One thread's instructions for one point,
WEIGHT(BESIDE_CHAIN, WAITING, 1, 3.19)  // and for its others, which need not wait for those.
WEIGHT(STAGED_CHAIN, WAITING, 1, 0.839) // Likewise, in steps that have staged operands.
WEIGHT(WAVES, WAITING, 200, 154)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.82)
WEIGHT(FOLD_THREADS, ISSUE, 40, 43.7)
WEIGHT(FOLD_CODE, ISSUE, 0.3, 0.184) // More for each instruction of a fold or of its followers,
WEIGHT(FOLD_LONG_CODE, ISSUE, 0.3, 0.0921) // times the doublings of a thread's tile,
WEIGHT(FOLD_TAILS, ISSUE, 1, 2.37)         // and times the share of the tiles that are not full.
WEIGHT(PRODUCTS, ISSUE, 1.5, 2.14)         // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1.72)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.55)     // More for one whose blocks pass results on.
WEIGHT(PRODUCTS_LAUNCH, SERIAL, 4, 11.6) // And for a contraction to fill and drain its tiles.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.221)         // Their threads are not along the first long axis.
WEIGHT(CROSSED, RISK, 0.1, 0.075)        // Or not along the rows in which they store.
WEIGHT(PADDED, RISK, 0.05, 0.0982)       // Their boxes are rounded up.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0281)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.0903)   // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0247) // Halvings below four subgroups.
WEIGHT(LARGE_BLOCKS, RISK, 0.05, 0.0396) // Doublings beyond eight.
WEIGHT(LOCKSTEP, RISK, 0.1,
       0.118) // One over the blocks that share a processor, if they have barriers.
WEIGHT(SPLIT_LINES, RISK, 0.05, 0.0321) // Neighbouring blocks write parts of one cache line.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.069)
WEIGHT(MEMBERS, RISK, 0.03, 0.0227) // Their doublings.
