ir_sources += files(
  'fold.c',
  'identities.c',
  'index.c',
  'order.c',
  'rewrite.c',
  'simplify.c',
  'vectors.c',
)
