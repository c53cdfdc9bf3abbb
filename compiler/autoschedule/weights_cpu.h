// The features that the cost model counts on a CPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.5, 0.765)

// Vector instructions, by OperationKind.
WEIGHT(FLOAT, ISSUE, 0.5, 0.634)
WEIGHT(INTEGER, ISSUE, 0.5, 0.614)
WEIGHT(CONVERT, ISSUE, 0.6, 1.21)
WEIGHT(DIVIDE, ISSUE, 8, 10.3)
WEIGHT(MATH, ISSUE, 0.5, 0.799)

// Other instructions.
WEIGHT(SCALAR, ISSUE, 0.35, 0.349)
WEIGHT(SHUFFLES, ISSUE, 1, 1.77)
WEIGHT(BYTE_SHUFFLES, ISSUE, 2, 3.86)
WEIGHT(TABLE_PARTS, ISSUE, 0.8, 0.724)    // Registers of a table that is permuted,
WEIGHT(WINDOWS, ISSUE, 3, 2.01)           // and of a stretch of a row, with the work to find it.
WEIGHT(GATHERED, ISSUE, 1, 1.26)          // Lanes.
WEIGHT(GATHERED_NARROW, ISSUE, 1.8, 1.66) // Lanes of under 32 bits.
WEIGHT(GATHERED_MASKED, ISSUE, 2, 3.64)   // More for each lane that has a guard.
WEIGHT(SCATTERED, ISSUE, 2, 2.09)         // Lanes.
WEIGHT(ITERATIONS, ISSUE, 0.7, 0.415)     // Of any loop.
WEIGHT(ROWS, ISSUE, 12, 6.52)             // Starts of a loop along the lanes.
WEIGHT(CALLS, ISSUE, 70, 62.2)            // Starts of a stage's loops.
WEIGHT(TASKS, ISSUE, 200, 117)
WEIGHT(STALLS, ISSUE, 1, 2.52)     // Cycles in which a step waits for the one before.
WEIGHT(RAGGED, ISSUE, 0.3, 0.0992) // Instructions in loops whose lanes end apart.
WEIGHT(BRANCHES, ISSUE, 3, 3.73)   // Steps whose guard depends on data.
WEIGHT(SPILLED_SUMS, ISSUE, 1.5, 2.32)
WEIGHT(SPILLED_POINTERS, ISSUE, 1, 0.985)
WEIGHT(SPILLED_VALUES, ISSUE, 0.15, 0.308)
WEIGHT(LONG_CODE, ISSUE, 0.15, 0.152) // Instructions in a loop too long for the decoder's cache.
WEIGHT(EDGE_CODE, ISSUE, 0.5, 0.876)  // Instructions at an image's edge,
WEIGHT(TAIL_CODE, ISSUE, 0.8, 0.428)  // and in a guarded tail.
WEIGHT(TAIL_LANES, ISSUE, 3, 1.18)
WEIGHT(EDGE_LOADS, ISSUE, 8, 13.7)
WEIGHT(EDGE_PERMUTES, ISSUE, 15, 11.3) // Those that are strided or wrapped,
WEIGHT(EDGE_LANES, ISSUE, 2, 2.14)     // and lanes of those that are gathered.

// Loads and stores, in vectors.
WEIGHT(LOADS, ACCESSES, 0.6, 1.08)
// At several offsets along a row, so that most cross a cache line.
WEIGHT(SHIFTED_LOADS, ACCESSES, 1, 1.25)
WEIGHT(SCALAR_LOADS, ACCESSES, 0.4, 0.554)
WEIGHT(STORES, ACCESSES, 1.3, 0.714)

// Traffic, as one core sees it.
WEIGHT(REREAD, CACHE, 1, 0.599)      // Bytes that a loop reads again, from beyond the first cache.
WEIGHT(REREAD_FAR, CACHE, 1, 0.47)   // And from beyond the second.
WEIGHT(MEMBER_BYTES, CACHE, 1, 2.42) // A tile's own values that overflow the first cache.
WEIGHT(MEMBER_BYTES_FAR, CACHE, 2, 2.34)
WEIGHT(READ_NEAR, CACHE, 1, 0.757)  // From a buffer that fits the second cache,
WEIGHT(READ_SHARED, CACHE, 1, 0.52) // the third,
WEIGHT(READ_FAR, CACHE, 1, 1.14)    // or neither.
WEIGHT(WRITTEN, CACHE, 1.3, 0.792)
WEIGHT(WRITTEN_SCRATCH, CACHE, 1.5, 1.45)
WEIGHT(JUMPS, CACHE, 40, 8.94) // Rows that start somewhere new in a large buffer.
WEIGHT(WRITTEN_JUMPS, CACHE, 40, 9.17)
WEIGHT(RUN_STARTS, CACHE, 0.5, 0.173)   // Bytes too early in those for the core to foresee.
WEIGHT(PREFETCHED, CACHE, 0.8, 0.546)   // Bytes of rows that are loaded ahead,
WEIGHT(PREFETCHES, ISSUE, 1.5, 1.32)    // and their lines.
WEIGHT(UNPREFETCHED, ISSUE, 0.2, 0.131) // Bytes of rows that are not.
WEIGHT(PHASED, ISSUE, 0.3, 0.226)       // Bytes that move in only some of a tile's stages.
WEIGHT(STREAMS, CACHE, 3, 1.1)          // Accesses to more rows at once than a core can prefetch.
WEIGHT(ROW_LANES, CACHE, 1, 0.735)      // Lanes that each take another row of a large buffer.
// Accesses to more rows than a cache set holds, that all fall in one.
WEIGHT(ALIASED, ISSUE, 4, 2.15)
WEIGHT(MISSES, CACHE, 1.5, 2.35)      // Scattered accesses beyond the first cache.
WEIGHT(PICKED_ROWS, CACHE, 5, 5.76)   // Vectors of rows that data picks, beyond the second cache.
WEIGHT(SHARED_LINES, CACHE, 20, 39.4) // Steps that write a line which other cores write too.
WEIGHT(BANDWIDTH, MEMORY, 1, 0.21)    // Bytes of all cores together.

// Scans, reductions and contractions.
WEIGHT(SCAN_VECTORS, ISSUE, 6, 16.1) // Vectors that are scanned along their lanes.
WEIGHT(STRIP_SCANS, ISSUE, 6, 26.9)  // Vectors of a scan whose lanes are on different lines.
WEIGHT(FOLD_LINES, ISSUE, 60, 134)
WEIGHT(PRODUCTS, ISSUE, 1.25, 1.81) // Cycles of the device's best instruction.
WEIGHT(PACKED, ISSUE, 0.3, 3.22)    // Elements of operands.

// For a whole group.
WEIGHT(WAKE, SERIAL, 12000, 1.15e+04) // Of the thread pool.
WEIGHT(START, SERIAL, 300, 298)

// Shares of a group's instructions, and traits of the whole.
WEIGHT(TURNED, RISK, 0.1, 0.0916) // Their lanes are not along the first long axis.
WEIGHT(UNVECTORISED, RISK, 0.1, 0.108)
WEIGHT(HALF_VECTORS, RISK, 0.1, 0.0411)
WEIGHT(MEMBERS, RISK, 0.03, 0.0284)    // Their doublings.
WEIGHT(SHORT_ROWS, RISK, 0.05, 0.0131) // Halvings of a tile's row below a page.
