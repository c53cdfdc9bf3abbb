lowering_sources += files(
  'arguments.c',
  'box.c',
  'exact.c',
  'point.c',
  'print.c',
  'regions.c',
  'root_checks.c',
  'validate.c',
  'value_bounds.c',
)
