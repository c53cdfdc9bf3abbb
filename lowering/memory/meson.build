lowering_sources += files(
  'allocations.c',
  'buffers.c',
  'launches.c',
  'non_temporal.c',
  'parameters.c',
  'reports.c',
)
