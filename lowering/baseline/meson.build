lowering_sources += files(
  'accesses.c',
  'baseline.c',
  'doubles.c',
  'overflow.c',
  'pairs.c',
  'rounds.c',
  'values.c',
)
