// The features that the cost model counts on a CPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.5, 0.269)

// Vector instructions, by OperationKind.
WEIGHT(FLOAT, ISSUE, 0.5, 0.29)
WEIGHT(INTEGER, ISSUE, 0.5, 0.27)
WEIGHT(CONVERT, ISSUE, 0.6, 0.589)
WEIGHT(DIVIDE, ISSUE, 8, 5.61)
WEIGHT(MATH, ISSUE, 0.5, 0.364)

// Other instructions.
WEIGHT(SCALAR, ISSUE, 0.35, 0.279)
WEIGHT(SHUFFLES, ISSUE, 1, 1.15)
WEIGHT(BYTE_SHUFFLES, ISSUE, 2, 1.48)
WEIGHT(TABLE_PARTS, ISSUE, 0.8, 0.8)       // Registers of a table that is permuted,
WEIGHT(WINDOWS, ISSUE, 3, 1.08)            // and of a stretch of a row, with the work to find it.
WEIGHT(GATHERED, ISSUE, 1, 0.518)          // Lanes.
WEIGHT(GATHERED_NARROW, ISSUE, 1.8, 0.669) // Lanes of under 32 bits.
WEIGHT(GATHERED_MASKED, ISSUE, 2, 1.29)    // More for each lane that has a guard.
WEIGHT(SCATTERED, ISSUE, 2, 1.63)          // Lanes.
WEIGHT(ITERATIONS, ISSUE, 0.7, 0.585)      // Of any loop.
WEIGHT(ROWS, ISSUE, 12, 6.54)              // Starts of a loop along the lanes.
WEIGHT(CALLS, ISSUE, 70, 52.2)             // Starts of a stage's loops.
WEIGHT(TASKS, ISSUE, 200, 121)
WEIGHT(STALLS, ISSUE, 1, 1.37)   // Cycles in which a step waits for the one before.
WEIGHT(RAGGED, ISSUE, 0.3, 0.3)  // Instructions in loops whose lanes end apart.
WEIGHT(BRANCHES, ISSUE, 3, 3.23) // Steps whose guard depends on data.
WEIGHT(SPILLED_SUMS, ISSUE, 1.5, 1.52)
WEIGHT(SPILLED_VALUES, ISSUE, 0.15, 0.183)
WEIGHT(LONG_CODE, ISSUE, 0.15, 0.152) // Instructions in a loop too long for the decoder's cache.
WEIGHT(EDGE_CODE, ISSUE, 0.5, 0.676)  // Instructions at an image's edge,
WEIGHT(TAIL_CODE, ISSUE, 0.8, 0.311)  // and in a guarded tail.
WEIGHT(TAIL_LANES, ISSUE, 3, 1.22)
WEIGHT(EDGE_LOADS, ISSUE, 8, 10.3)
WEIGHT(EDGE_PERMUTES, ISSUE, 15, 13.3) // Those that are strided or wrapped,
WEIGHT(EDGE_LANES, ISSUE, 2, 2.31)     // and lanes of those that are gathered.

// Loads and stores, in vectors.
WEIGHT(LOADS, ACCESSES, 0.6, 1.06)
// At several offsets along a row, so that most cross a cache line.
WEIGHT(SHIFTED_LOADS, ACCESSES, 1, 0.903)
WEIGHT(SCALAR_LOADS, ACCESSES, 0.4, 0.352)
WEIGHT(STORES, ACCESSES, 1.3, 1.43)

// Traffic, as one core sees it.
WEIGHT(REREAD, CACHE, 1, 0.407)      // Bytes that a loop reads again, from beyond the first cache.
WEIGHT(REREAD_FAR, CACHE, 1, 0.384)  // And from beyond the second.
WEIGHT(MEMBER_BYTES, CACHE, 1, 1.66) // A tile's own values that overflow the first cache.
WEIGHT(MEMBER_BYTES_FAR, CACHE, 2, 1.36)
WEIGHT(READ_NEAR, CACHE, 1, 0.854)   // From a buffer that fits the second cache,
WEIGHT(READ_SHARED, CACHE, 1, 0.188) // the third,
WEIGHT(READ_FAR, CACHE, 1, 0.984)    // or neither.
WEIGHT(WRITTEN, CACHE, 1.3, 0.568)
WEIGHT(WRITTEN_SCRATCH, CACHE, 1.5, 0.595)
WEIGHT(JUMPS, CACHE, 40, 8.89) // Rows that start somewhere new in a large buffer.
WEIGHT(WRITTEN_JUMPS, CACHE, 40, 5.68)
WEIGHT(PREFETCHED, CACHE, 0.8, 0.305)   // Bytes of rows that are loaded ahead,
WEIGHT(PREFETCHES, ISSUE, 1.5, 0.971)   // and their lines.
WEIGHT(UNPREFETCHED, ISSUE, 0.2, 0.245) // Bytes of rows that are not.
WEIGHT(PHASED, ISSUE, 0.3, 0.17)        // Bytes that move in only some of a tile's stages.
WEIGHT(STREAMS, CACHE, 3, 0.737)        // Accesses to more rows at once than a core can prefetch.
WEIGHT(ROW_LANES, CACHE, 1, 0.666)      // Lanes that each take another row of a large buffer.
// Accesses to more rows than a cache set holds, that all fall in one.
WEIGHT(ALIASED, CACHE, 4, 1.28)
WEIGHT(MISSES, CACHE, 1.5, 2.55)    // Scattered accesses beyond the first cache.
WEIGHT(BANDWIDTH, MEMORY, 1, 0.819) // Bytes of all cores together.

// Scans, reductions and contractions.
WEIGHT(SCAN_VECTORS, ISSUE, 6, 8.4) // Vectors that are scanned along their lanes.
WEIGHT(FOLD_LINES, ISSUE, 60, 55.5)
WEIGHT(PRODUCTS, ISSUE, 1.25, 0.712) // Cycles of the device's best instruction.
WEIGHT(PACKED, ISSUE, 0.3, 1.56)     // Elements of operands.

// For a whole group.
WEIGHT(WAKE, SERIAL, 12000, 1.2e+04) // Of the thread pool.
WEIGHT(START, SERIAL, 300, 301)
