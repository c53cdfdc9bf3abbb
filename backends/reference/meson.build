backend_sources += files(
  'externs.c',
  'floats.c',
  'integers.c',
  'maths.c',
  'reference.c',
  'table.c',
  'value.c',
)
