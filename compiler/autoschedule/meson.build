autoschedule_sources = files(
  'autoschedule.c',
  'body.c',
  'cost_cpu.c',
  'cost_gpu.c',
  'folds.c',
  'graph.c',
  'group.c',
  'index.c',
  'operations.c',
  'reductions.c',
  'rules.c',
  'search.c',
  'wavefronts.c',
  'write.c',
  'write_cpu.c',
  'write_gpu.c',
)
compiler_sources += autoschedule_sources
