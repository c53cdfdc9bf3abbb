// The features that the cost model counts on a GPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.35, 0.388)

// A warp's instructions on one multiprocessor, by OperationKind.
WEIGHT(FLOAT, ISSUE, 1, 0.589)
WEIGHT(INTEGER, ISSUE, 1.5, 0.932)
WEIGHT(CONVERT, ISSUE, 3, 1.58)
WEIGHT(DIVIDE, ISSUE, 6, 6.55)
WEIGHT(MATH, ISSUE, 1, 0.43)

// Its other instructions.
WEIGHT(GLOBAL_ACCESSES, ISSUE, 1.3, 1.45)
WEIGHT(SHARED_ACCESSES, ISSUE, 1, 0.874)
WEIGHT(UNPACKED, ISSUE, 1, 0.88)  // Narrow elements of a wide access.
WEIGHT(ADDRESSES, ISSUE, 2, 1.18) // Rows in global memory.
WEIGHT(GATHERS, ISSUE, 2, 1.42)
WEIGHT(ITERATIONS, ISSUE, 2, 2.21)
WEIGHT(THREADS, ISSUE, 30, 17)
WEIGHT(ROUNDS, ISSUE, 20, 16.9)        // A member's register tiles.
WEIGHT(MEMBER_CODE, ISSUE, 0.3, 0.203) // More for each of a member's instructions.
WEIGHT(EDGE_LOADS, ISSUE, 4, 3.9)      // In blocks at an image's edge.
WEIGHT(COLD_CODE, ISSUE, 1, 0.791)     // Instructions in blocks that the image does not fill.
WEIGHT(LONG_CODE, ISSUE, 0.1, 0.0605)  // Instructions, times the doublings of their code.
WEIGHT(PRESSURE, ISSUE, 0.5, 0.387)    // Values that find no register.
WEIGHT(RAGGED, ISSUE, 0.3, 0.258) // Instructions, times the doublings of points that end apart.
WEIGHT(SPILLS, ISSUE, 2, 2.85)
// Instructions, over the blocks that can run while one waits at a barrier.
WEIGHT(IDLE, ISSUE, 0.3, 0.254)
WEIGHT(STARVED, ISSUE, 0.5, 0.461)   // Instructions, times the halvings below 16 warps at once.
WEIGHT(CROWDING, ISSUE, 0.1, 0.0754) // Instructions, times the doublings of their registers.

// Transactions.
WEIGHT(LINES, ACCESSES, 1, 0.581)             // Cache lines of global memory that a warp touches.
WEIGHT(LOOP_LINES, ACCESSES, 1, 0.366)        // More for those in a long loop.
WEIGHT(SCATTERED_LINES, ACCESSES, 1.5, 0.703) // One for each thread.
WEIGHT(SCATTERED_STORES, ACCESSES, 4, 5.65)
WEIGHT(GATHERED, ACCESSES, 4, 1.95)          // Accesses that data picks in a large buffer,
WEIGHT(GATHERED_NEAR, ACCESSES, 2, 0.882)    // or in a small or shared one.
WEIGHT(SQUEEZED_GATHERS, ACCESSES, 4, 3.52)  // More, as far as shared memory takes the first cache,
WEIGHT(SQUEEZED_LINES, ACCESSES, 0.5, 0.595) // and likewise for lines.
WEIGHT(SHORT_ROWS, ACCESSES, 1.5, 1.66)      // More for each row that a warp spans.
WEIGHT(STORED_LINES, ACCESSES, 1.5, 3.47)
WEIGHT(BANKS, ACCESSES, 1, 0.837)            // Of shared memory.
WEIGHT(REPEATED_BANKS, ACCESSES, 0.4, 0.419) // Those that the rows of a warp have in common.
WEIGHT(CONFLICTS, ACCESSES, 6, 2.63)         // Accesses across its rows.
WEIGHT(ATOMICS, ACCESSES, 16, 75.6)
WEIGHT(SHARED_ATOMICS, ACCESSES, 6, 3.25)

// Traffic of the whole device.
WEIGHT(CACHED, CACHE, 1, 0.131)       // Bytes from or to the second cache.
WEIGHT(CONTENTION, CACHE, 0.3, 0.428) // Atomics, over the root of the number of bins.
WEIGHT(BLOCKS, CACHE, 1.3, 0.503)
WEIGHT(READ, MEMORY, 1, 0.73)
WEIGHT(WRITTEN, MEMORY, 1, 0.692)
WEIGHT(RESIDENT, MEMORY, 0.25, 0.275) // Bytes of buffers that fit the cache.

// A block's latency, for each wave of blocks.
WEIGHT(WAITS, WAITING, 1, 0.472)        // For global memory.
WEIGHT(LOOP_WAITS, WAITING, 0.25, 0.14) // Likewise, in each iteration of a loop.
WEIGHT(FOLD_WAITS, WAITING, 1, 0.799)
WEIGHT(FOLD_STEPS, WAITING, 100, 404) // Vectors that one thread of a fold takes.
WEIGHT(SCAN_WAITS, WAITING, 0.03, 0.0294)
WEIGHT(SCATTER_WAITS, WAITING, 0.7, 0.668)
WEIGHT(SHARED_WAITS, WAITING, 0.03, 0.0368)
WEIGHT(BARRIERS, WAITING, 1, 0.917)
WEIGHT(CHAIN, WAITING, 2, 1.23)        // One thread's instructions for one point,
WEIGHT(BESIDE_CHAIN, WAITING, 1, 2.28) // and for its others, which need not wait for those.
WEIGHT(STAGED_CHAIN, WAITING, 1, 1.08) // Likewise, in steps that have staged operands.
WEIGHT(WAVES, WAITING, 200, 164)

// Scans, reductions and contractions.
WEIGHT(SCAN_POINTS, ISSUE, 4, 3.66)
WEIGHT(FOLD_THREADS, ISSUE, 40, 79.2)
WEIGHT(PRODUCTS, ISSUE, 1.5, 2.24) // Cycles of the device's best instruction.

// For a whole kernel, and for a stage that runs on the host instead.
WEIGHT(LAUNCH, SERIAL, 1, 1.02)
WEIGHT(FOLD_LAUNCH, SERIAL, 1, 1.71)   // More for one whose blocks pass results on.
WEIGHT(PRODUCTS_LAUNCH, SERIAL, 4, 12) // And for a contraction to fill and drain its tiles.
WEIGHT(HOST_WAITS, SERIAL, 70000, 7e+04)
WEIGHT(HOST_BYTES, SERIAL, 0.2, 0.2)
WEIGHT(HOST_CODE, SERIAL, 0.4, 0.4)

// Shares of a kernel's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.191)         // Their threads are not along the first long axis.
WEIGHT(CROSSED, RISK, 0.1, 0.0832)       // Or not along the rows in which they store.
WEIGHT(PADDED, RISK, 0.05, 0.0732)       // Their boxes are rounded up.
WEIGHT(SMALL_TILES, RISK, 0.05, 0.0328)  // Halvings below four points for a thread,
WEIGHT(LARGE_TILES, RISK, 0.1, 0.096)    // and doublings beyond a subgroup's size.
WEIGHT(SMALL_BLOCKS, RISK, 0.05, 0.0395) // Halvings below four subgroups.
WEIGHT(LARGE_BLOCKS, RISK, 0.05, 0.04)   // Doublings beyond eight.
WEIGHT(LOCKSTEP, RISK, 0.1,
       0.107) // One over the blocks that share a processor, if they have barriers.
WEIGHT(SPLIT_LINES, RISK, 0.05, 0.0402) // Neighbouring blocks write parts of one cache line.
WEIGHT(WHOLE_AXES, RISK, 0.1, 0.083)
WEIGHT(MEMBERS, RISK, 0.03, 0.0221) // Their doublings.
