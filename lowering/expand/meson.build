lowering_sources += files(
  'build.c',
  'casts.c',
  'division.c',
  'expand.c',
  'exponential.c',
  'floats.c',
  'integers.c',
  'math.c',
  'narrow.c',
  'polynomials.c',
  'spans.c',
  'trigonometry.c',
)
