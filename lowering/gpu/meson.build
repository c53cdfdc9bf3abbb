lowering_sources += files(
  'barriers.c',
  'offload.c',
  'quads.c',
  'registers.c',
  'shared.c',
  'steps.c',
  'threads.c',
  'wide.c',
)
