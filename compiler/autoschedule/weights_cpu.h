// The features that the cost model counts on a CPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.5, 0.47)

// Vector instructions, by OperationKind.
WEIGHT(FLOAT, ISSUE, 0.5, 0.608)
WEIGHT(INTEGER, ISSUE, 0.5, 0.632)
WEIGHT(CONVERT, ISSUE, 0.6, 1.34)
WEIGHT(DIVIDE, ISSUE, 8, 12.4)
WEIGHT(MATH, ISSUE, 0.5, 0.706)

// Other instructions.
WEIGHT(SCALAR, ISSUE, 0.35, 0.368)
WEIGHT(SHUFFLES, ISSUE, 1, 1.64)
WEIGHT(BYTE_SHUFFLES, ISSUE, 2, 1.91)
WEIGHT(TABLE_PARTS, ISSUE, 0.8, 0.8)     // Registers of a table that is permuted,
WEIGHT(WINDOWS, ISSUE, 3, 1.5)           // and of a stretch of a row, with the work to find it.
WEIGHT(GATHERED, ISSUE, 1, 0.901)        // Lanes.
WEIGHT(GATHERED_NARROW, ISSUE, 1.8, 1.5) // Lanes of under 32 bits.
WEIGHT(GATHERED_MASKED, ISSUE, 2, 1.97)  // More for each lane that has a guard.
WEIGHT(SCATTERED, ISSUE, 2, 2.17)        // Lanes.
WEIGHT(ITERATIONS, ISSUE, 0.7, 0.458)    // Of any loop.
WEIGHT(ROWS, ISSUE, 12, 6.72)            // Starts of a loop along the lanes.
WEIGHT(CALLS, ISSUE, 70, 79.6)           // Starts of a stage's loops.
WEIGHT(TASKS, ISSUE, 200, 108)
WEIGHT(STALLS, ISSUE, 1, 1.97)     // Cycles in which a step waits for the one before.
WEIGHT(RAGGED, ISSUE, 0.3, 0.0704) // Instructions in loops whose lanes end apart.
WEIGHT(BRANCHES, ISSUE, 3, 3.53)   // Steps whose guard depends on data.
WEIGHT(SPILLED_SUMS, ISSUE, 1.5, 1.01)
WEIGHT(SPILLED_POINTERS, ISSUE, 1, 1.02)
WEIGHT(SPILLED_VALUES, ISSUE, 0.15, 0.226)
WEIGHT(LONG_CODE, ISSUE, 0.15, 0.155) // Instructions in a loop too long for the decoder's cache.
WEIGHT(EDGE_CODE, ISSUE, 0.5, 0.969)  // Instructions at an image's edge,
WEIGHT(TAIL_CODE, ISSUE, 0.8, 0.37)   // and in a guarded tail.
WEIGHT(TAIL_LANES, ISSUE, 3, 1.24)
WEIGHT(EDGE_LOADS, ISSUE, 8, 17.4)
WEIGHT(EDGE_PERMUTES, ISSUE, 15, 17.1) // Those that are strided or wrapped,
WEIGHT(EDGE_LANES, ISSUE, 2, 2.15)     // and lanes of those that are gathered.

// Loads and stores, in vectors.
WEIGHT(LOADS, ACCESSES, 0.6, 1.87)
// At several offsets along a row, so that most cross a cache line.
WEIGHT(SHIFTED_LOADS, ACCESSES, 1, 1.39)
WEIGHT(SCALAR_LOADS, ACCESSES, 0.4, 0.68)
WEIGHT(STORES, ACCESSES, 1.3, 0.604)

// Traffic, as one core sees it.
WEIGHT(REREAD, CACHE, 1, 0.707)      // Bytes that a loop reads again, from beyond the first cache.
WEIGHT(REREAD_FAR, CACHE, 1, 0.47)   // And from beyond the second.
WEIGHT(MEMBER_BYTES, CACHE, 1, 3.59) // A tile's own values that overflow the first cache.
WEIGHT(MEMBER_BYTES_FAR, CACHE, 2, 3.77)
WEIGHT(READ_NEAR, CACHE, 1, 1.1)     // From a buffer that fits the second cache,
WEIGHT(READ_SHARED, CACHE, 1, 0.717) // the third,
WEIGHT(READ_FAR, CACHE, 1, 2.11)     // or neither.
WEIGHT(WRITTEN, CACHE, 1.3, 1.28)
WEIGHT(WRITTEN_SCRATCH, CACHE, 1.5, 1.39)
WEIGHT(JUMPS, CACHE, 40, 13.6) // Rows that start somewhere new in a large buffer.
WEIGHT(WRITTEN_JUMPS, CACHE, 40, 8.47)
WEIGHT(RUN_STARTS, CACHE, 0.5, 0.187)   // Bytes too early in those for the core to foresee.
WEIGHT(PREFETCHED, CACHE, 0.8, 0.827)   // Bytes of rows that are loaded ahead,
WEIGHT(PREFETCHES, ISSUE, 1.5, 1.34)    // and their lines.
WEIGHT(UNPREFETCHED, ISSUE, 0.2, 0.122) // Bytes of rows that are not.
WEIGHT(PHASED, ISSUE, 0.3, 0.128)       // Bytes that move in only some of a tile's stages.
WEIGHT(STREAMS, CACHE, 3, 1.88)         // Accesses to more rows at once than a core can prefetch.
WEIGHT(ROW_LANES, CACHE, 1, 0.901)      // Lanes that each take another row of a large buffer.
// Accesses to more rows than a cache set holds, that all fall in one.
WEIGHT(ALIASED, ISSUE, 4, 2.14)
WEIGHT(MISSES, CACHE, 1.5, 3.09)    // Scattered accesses beyond the first cache.
WEIGHT(BANDWIDTH, MEMORY, 1, 0.295) // Bytes of all cores together.

// Scans, reductions and contractions.
WEIGHT(SCAN_VECTORS, ISSUE, 6, 23.4) // Vectors that are scanned along their lanes.
WEIGHT(FOLD_LINES, ISSUE, 60, 175)
WEIGHT(PRODUCTS, ISSUE, 1.25, 1.53) // Cycles of the device's best instruction.
WEIGHT(PACKED, ISSUE, 0.3, 3.8)     // Elements of operands.

// For a whole group.
WEIGHT(WAKE, SERIAL, 12000, 1.19e+04) // Of the thread pool.
WEIGHT(START, SERIAL, 300, 302)

// Shares of a group's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.115) // Their lanes are not along the first long axis.
WEIGHT(UNVECTORISED, RISK, 0.1, 0.138)
WEIGHT(HALF_VECTORS, RISK, 0.1, 0.0414)
WEIGHT(MEMBERS, RISK, 0.03, 0.0369)    // Their doublings.
WEIGHT(SHORT_ROWS, RISK, 0.05, 0.0152) // Halvings of a tile's row below a page.
