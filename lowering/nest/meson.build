lowering_sources += files(
  'long_sums.c',
  'loops.c',
  'output.c',
  'prefetch.c',
  'provide.c',
  'ring.c',
  'runs.c',
  'sites.c',
  'slide.c',
  'storage.c',
  'wide_sums.c',
)
