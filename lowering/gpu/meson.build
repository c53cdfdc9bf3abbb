lowering_sources += files(
  'barriers.c',
  'dynamic_shared.c',
  'kernel.c',
  'kernels.c',
  'old_devices.c',
  'registers.c',
  'shared.c',
  'spill.c',
  'threads.c',
)
