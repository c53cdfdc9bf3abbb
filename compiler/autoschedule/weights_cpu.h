// The features that the cost model counts on a CPU, as WEIGHT(name, resource, guess, fitted).
// Weights are in cycles. tests/corpus/corpus.py rewrites the last column, and keeps it near the
// guess where timings say little. Bytes are counted in the cycles that the device's rates give
// them.
WEIGHT(OVERLAP, SERIAL, 0.5, 0.518)

// Vector instructions, by OperationKind.
WEIGHT(FLOAT, ISSUE, 0.5, 0.282)
WEIGHT(INTEGER, ISSUE, 0.5, 0.305)
WEIGHT(CONVERT, ISSUE, 0.6, 0.519)
WEIGHT(DIVIDE, ISSUE, 8, 7.09)
WEIGHT(MATH, ISSUE, 0.5, 0.408)

// Other instructions.
WEIGHT(SCALAR, ISSUE, 0.35, 0.256)
WEIGHT(SHUFFLES, ISSUE, 1, 1.1)
WEIGHT(BYTE_SHUFFLES, ISSUE, 2, 1.13)
WEIGHT(TABLE_PARTS, ISSUE, 0.8, 0.8)       // Registers of a table that is permuted,
WEIGHT(WINDOWS, ISSUE, 3, 0.914)           // and of a stretch of a row, with the work to find it.
WEIGHT(GATHERED, ISSUE, 1, 0.499)          // Lanes.
WEIGHT(GATHERED_NARROW, ISSUE, 1.8, 0.928) // Lanes of under 32 bits.
WEIGHT(GATHERED_MASKED, ISSUE, 2, 1.39)    // More for each lane that has a guard.
WEIGHT(SCATTERED, ISSUE, 2, 1.84)          // Lanes.
WEIGHT(ITERATIONS, ISSUE, 0.7, 0.529)      // Of any loop.
WEIGHT(ROWS, ISSUE, 12, 7.22)              // Starts of a loop along the lanes.
WEIGHT(CALLS, ISSUE, 70, 44.2)             // Starts of a stage's loops.
WEIGHT(TASKS, ISSUE, 200, 111)
WEIGHT(STALLS, ISSUE, 1, 2.54)   // Cycles in which a step waits for the one before.
WEIGHT(RAGGED, ISSUE, 0.3, 0.3)  // Instructions in loops whose lanes end apart.
WEIGHT(BRANCHES, ISSUE, 3, 3.55) // Steps whose guard depends on data.
WEIGHT(SPILLED_SUMS, ISSUE, 1.5, 1.5)
WEIGHT(SPILLED_VALUES, ISSUE, 0.15, 0.153)
WEIGHT(LONG_CODE, ISSUE, 0.15, 0.153) // Instructions in a loop too long for the decoder's cache.
WEIGHT(EDGE_CODE, ISSUE, 0.5, 0.613)  // Instructions at an image's edge,
WEIGHT(TAIL_CODE, ISSUE, 0.8, 0.29)   // and in a guarded tail.
WEIGHT(TAIL_LANES, ISSUE, 3, 0.935)
WEIGHT(EDGE_LOADS, ISSUE, 8, 7.34)
WEIGHT(EDGE_PERMUTES, ISSUE, 15, 13.2) // Those that are strided or wrapped,
WEIGHT(EDGE_LANES, ISSUE, 2, 2.3)      // and lanes of those that are gathered.

// Loads and stores, in vectors.
WEIGHT(LOADS, ACCESSES, 0.6, 0.747)
// At several offsets along a row, so that most cross a cache line.
WEIGHT(SHIFTED_LOADS, ACCESSES, 1, 0.839)
WEIGHT(SCALAR_LOADS, ACCESSES, 0.4, 0.444)
WEIGHT(STORES, ACCESSES, 1.3, 0.849)

// Traffic, as one core sees it.
WEIGHT(REREAD, CACHE, 1, 0.418)      // Bytes that a loop reads again, from beyond the first cache.
WEIGHT(REREAD_FAR, CACHE, 1, 0.382)  // And from beyond the second.
WEIGHT(MEMBER_BYTES, CACHE, 1, 1.99) // A tile's own values that overflow the first cache.
WEIGHT(MEMBER_BYTES_FAR, CACHE, 2, 1.27)
WEIGHT(READ_NEAR, CACHE, 1, 0.838)   // From a buffer that fits the second cache,
WEIGHT(READ_SHARED, CACHE, 1, 0.187) // the third,
WEIGHT(READ_FAR, CACHE, 1, 1.87)     // or neither.
WEIGHT(WRITTEN, CACHE, 1.3, 0.304)
WEIGHT(WRITTEN_SCRATCH, CACHE, 1.5, 0.531)
WEIGHT(JUMPS, CACHE, 40, 10.6) // Rows that start somewhere new in a large buffer.
WEIGHT(WRITTEN_JUMPS, CACHE, 40, 6.15)
WEIGHT(PREFETCHED, CACHE, 0.8, 0.332)   // Bytes of rows that are loaded ahead,
WEIGHT(PREFETCHES, ISSUE, 1.5, 0.998)   // and their lines.
WEIGHT(UNPREFETCHED, ISSUE, 0.2, 0.157) // Bytes of rows that are not.
WEIGHT(PHASED, ISSUE, 0.3, 0.173)       // Bytes that move in only some of a tile's stages.
WEIGHT(STREAMS, CACHE, 3, 1.04)         // Accesses to more rows at once than a core can prefetch.
WEIGHT(ROW_LANES, CACHE, 1, 0.467)      // Lanes that each take another row of a large buffer.
// Accesses to more rows than a cache set holds, that all fall in one.
WEIGHT(ALIASED, CACHE, 4, 1.19)
WEIGHT(MISSES, CACHE, 1.5, 2.98)   // Scattered accesses beyond the first cache.
WEIGHT(BANDWIDTH, MEMORY, 1, 0.58) // Bytes of all cores together.

// Scans, reductions and contractions.
WEIGHT(SCAN_VECTORS, ISSUE, 6, 12.1) // Vectors that are scanned along their lanes.
WEIGHT(FOLD_LINES, ISSUE, 60, 85)
WEIGHT(PRODUCTS, ISSUE, 1.25, 0.886) // Cycles of the device's best instruction.
WEIGHT(PACKED, ISSUE, 0.3, 1.76)     // Elements of operands.

// For a whole group.
WEIGHT(WAKE, SERIAL, 12000, 2.43e+05) // Of the thread pool.
WEIGHT(START, SERIAL, 300, 304)
