lowering_sources += files(
  'box.c',
  'exact.c',
  'point.c',
  'regions.c',
  'root_checks.c',
  'validate.c',
  'value_bounds.c',
)
