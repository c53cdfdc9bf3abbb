lowering_sources += files(
  'accesses.c',
  'baseline.c',
  'overflow.c',
  'pairs.c',
  'rounds.c',
  'values.c',
)
