lowering_sources += files(
  'loops.c',
  'output.c',
  'prefetch.c',
  'provide.c',
  'ring.c',
  'sites.c',
  'slide.c',
  'storage.c',
)
