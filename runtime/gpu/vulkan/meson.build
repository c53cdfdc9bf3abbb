vulkan_sources = files(
  'adapter.c',
  'context.c',
  'copy.c',
  'device.c',
  'features.c',
  'instance.c',
  'launch.c',
  'memory.c',
  'queue.c',
  'self_test.c',
  'wrapped.c',
)
