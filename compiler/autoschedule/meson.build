autoschedule_sources = files(
  'autoschedule.c',
  'body.c',
  'cost_cpu.c',
  'cost_gpu.c',
  'graph.c',
  'group.c',
  'index.c',
  'operations.c',
  'reductions.c',
  'search.c',
  'write.c',
  'write_cpu.c',
  'write_gpu.c',
  'written.c',
)
compiler_sources += autoschedule_sources
