ir_sources += files(
  'context.c',
  'expr.c',
  'fixed_point.c',
  'ops.c',
  'pipeline.c',
  'print.c',
  'print_stmt.c',
  'stmt.c',
  'type.c',
  'type_rules.c',
  'validate.c',
)
