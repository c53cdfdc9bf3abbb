lowering_sources += files(
  'chains.c',
  'kernels.c',
  'panels.c',
  'plan.c',
  'results.c',
  'runs.c',
  'tasks.c',
)
