lowering_sources += files(
  'box.c',
  'exact.c',
  'point.c',
  'regions.c',
  'root_checks.c',
  'value_bounds.c',
)
