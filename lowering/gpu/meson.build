lowering_sources += files(
  'barriers.c',
  'offload.c',
  'registers.c',
  'shared.c',
  'threads.c',
  'wide.c',
)
