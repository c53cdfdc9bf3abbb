lowering_sources += files(
  'barriers.c',
  'offload.c',
  'quads.c',
  'registers.c',
  'shared.c',
  'steps.c',
  'threads.c',
  'uniforms.c',
  'wide.c',
)
