lowering_sources += files(
  'loops.c',
  'output.c',
  'provide.c',
  'ring.c',
  'sites.c',
  'slide.c',
  'storage.c',
)
