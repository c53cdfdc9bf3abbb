backend_sources += files(
  'expressions.c',
  'externs.c',
  'floats.c',
  'integers.c',
  'maths.c',
  'nodes.c',
  'reference.c',
  'repeats.c',
  'stages.c',
  'table.c',
  'value.c',
)
