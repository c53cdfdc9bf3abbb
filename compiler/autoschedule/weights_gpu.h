// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.357)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.488)
WEIGHT(INTEGER, ISSUE, 1.5, 0.673)
WEIGHT(CONVERT, ISSUE, 3, 1.72)
WEIGHT(DIVIDE, ISSUE, 6, 5.91)
WEIGHT(MATH, ISSUE, 1, 0.53)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.1)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.94)
WEIGHT(UNPACKED, ISSUE, 1, 0.889) // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.19) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.36)
WEIGHT(ITERATIONS, ISSUE, 2, 2.1)
WEIGHT(THREADS, ISSUE, 30, 17.3)
WEIGHT(ROUNDS, ISSUE, 20, 17.5)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.209) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3.95)     // In blocks at an image's edge.
WEIGHT(COLD_CODE, ISSUE, 1, 0.786)     // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0611)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.415)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.271) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 2.72)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.284)
WEIGHT(UNEVEN, ISSUE, 0.3, 0.282)    // Instructions, times the share of the block that has none.
WEIGHT(STARVED, ISSUE, 0.5, 0.457)   // Instructions, times the halvings below 16 warps at once.
WEIGHT(CROWDING, ISSUE, 0.1, 0.0777) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.597)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.363)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.714) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 5.75)
WEIGHT(GATHERED, ACCESSES, 4, 1.89)          // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 0.934)    // or in a small or shared one.
WEIGHT(SQUEEZED_GATHERS, ACCESSES, 4, 3.47)  // More, as far as shared memory takes the first cache,
WEIGHT(SQUEEZED_LINES, ACCESSES, 0.5, 0.636) // and likewise for lines.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 1.61)      // More for each row that a warp spans.
WEIGHT(SHORT_MEMBER_ROWS, ACCESSES, 1, 0.422)   // Likewise for a member's loads,
WEIGHT(SHORT_SHARED_ROWS, ACCESSES, 0.3, 0.125) // and for any stage in shared memory.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 3.91)
WEIGHT(BANKS, ACCESSES, 1, 0.681)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.638) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.53)         // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 40, 76.4)          // Those that data picks for each thread,
WEIGHT(ATOMIC_LINES, ACCESSES, 8, 8)         // and the lines of any.
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.24)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.135)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.429) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.514)
WEIGHT(READ, MEMORY, 1, 0.743)
WEIGHT(WRITTEN, MEMORY, 1, 0.744)
WEIGHT(SHORT_RUNS, MEMORY, 0.3, 0.3)  // Bytes, times the other runs that share their lines.
WEIGHT(RESIDENT, MEMORY, 0.25, 0.278) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.44)          // For global memory.
WEIGHT(STEP_WAITS, WAITING, 0.5, 0.377)  // More for an operand that is not fetched a step ahead.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.171) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 1.04)
WEIGHT(FOLD_STEPS, WAITING, 100, 461) // Vectors that one thread of a fold takes.
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0281)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.669)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0314)
WEIGHT(BARRIERS, WAITING, 1, 0.816)
WEIGHT(CHAIN, WAITING, 2, 1.38)         // One thread's instructions for one point,
WEIGHT(BESIDE_CHAIN, WAITING, 1, 3.27)  // and for its others, which need not wait for those.
WEIGHT(STAGED_CHAIN, WAITING, 1, 0.862) // Likewise, in steps that have staged operands.
WEIGHT(WAVES, WAITING, 200, 187)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.68)
WEIGHT(FOLD_THREADS, ISSUE, 40, 48.7)
WEIGHT(PRODUCTS, ISSUE, 1.5, 2.26) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1.12)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.67)   // More for one whose blocks pass results on.
WEIGHT(PRODUCTS_LAUNCH, SERIAL, 4, 12) // And for a contraction to fill and drain its tiles.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.191)         // Their threads are not along the first long axis.
WEIGHT(CROSSED, RISK, 0.1, 0.0748)       // Or not along the rows in which they store.
WEIGHT(PADDED, RISK, 0.05, 0.0804)       // Their boxes are rounded up.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0309)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.0908)   // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0357) // Halvings below four subgroups.
WEIGHT(LARGE_BLOCKS, RISK, 0.05, 0.0411) // Doublings beyond eight.
WEIGHT(LOCKSTEP, RISK, 0.1,
       0.106) // One over the blocks that share a processor, if they have barriers.
WEIGHT(SPLIT_LINES, RISK, 0.05, 0.0368) // Neighbouring blocks write parts of one cache line.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.0794)
WEIGHT(MEMBERS, RISK, 0.03, 0.02) // Their doublings.
