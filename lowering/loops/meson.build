lowering_sources += files(
  'groups.c',
  'kernel_versions.c',
  'partition.c',
  'steady_state.c',
  'unroll.c',
  'vectorize.c',
)
