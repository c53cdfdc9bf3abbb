lowering_sources += files(
  'barriers.c',
  'dynamic_shared.c',
  'kernel.c',
  'kernels.c',
  'launches.c',
  'old_devices.c',
  'reductions.c',
  'registers.c',
  'shared.c',
  'spill.c',
  'threads.c',
  'wide_accesses.c',
)
