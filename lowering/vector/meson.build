lowering_sources += files(
  'accesses.c',
  'accumulators.c',
  'dot_products.c',
  'gathers.c',
  'vectorize.c',
)
