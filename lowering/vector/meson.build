lowering_sources += files(
  'accesses.c',
  'accumulators.c',
  'dot_products.c',
  'gathers.c',
  'reductions.c',
  'wide_accesses.c',
)
