lowering_sources += files(
  'accesses.c',
  'accumulators.c',
  'dot_products.c',
  'gathers.c',
  'horizontal.c',
  'masked_strides.c',
  'patterns.c',
  'permutes.c',
  'reductions.c',
  'transposes.c',
  'wide_accesses.c',
)
