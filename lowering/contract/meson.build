lowering_sources += files(
  'cpu.c',
  'masks.c',
  'modes.c',
  'one_point.c',
  'parts.c',
  'portable.c',
  'products.c',
  'stages.c',
  'values.c',
)
