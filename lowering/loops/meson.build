lowering_sources += files(
  'groups.c',
  'hoist.c',
  'kernel_versions.c',
  'partition.c',
  'steady_state.c',
  'unroll.c',
  'unswitch.c',
  'vectorize.c',
)
