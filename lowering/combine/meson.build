lowering_sources += files(
  'code.c',
  'cpu.c',
  'gpu_reduce.c',
  'gpu_scan.c',
  'look_back.c',
  'places.c',
  'stages.c',
  'stretches.c',
  'team.c',
  'tiles.c',
  'values.c',
)
