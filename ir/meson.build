ir_sources = files(
  'context.c',
  'expr.c',
  'host.c',
  'ops.c',
  'pipeline.c',
  'print.c',
  'print_stmt.c',
  'stmt.c',
  'support/arena.c',
  'support/diagnostics.c',
  'support/map.c',
  'support/spelling.c',
  'support/text.c',
  'target.c',
  'type.c',
  'validate.c',
)
subdir('analysis')
subdir('directives')
subdir('simplify')

ir = declare_dependency(
  link_with: static_library('weft_ir', ir_sources, include_directories: root),
  include_directories: root,
  dependencies: libm,
)
