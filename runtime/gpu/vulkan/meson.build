vulkan_sources = files(
  'adapter.c',
  'copy.c',
  'device.c',
  'instance.c',
  'launch.c',
  'memory.c',
  'queue.c',
  'self_test.c',
)
