lowering_sources = files(
  'accesses.c',
  'accumulators.c',
  'allocations.c',
  'box.c',
  'buffers.c',
  'dots.c',
  'entry.c',
  'exact.c',
  'gathers.c',
  'inline.c',
  'lower.c',
  'narrow.c',
  'outline.c',
  'point.c',
  'profile.c',
  'regions.c',
  'root_checks.c',
  'streams.c',
  'sums.c',
  'survey.c',
  'unroll.c',
  'value_bounds.c',
  'vectorize.c',
  'versions.c',
)
subdir('expand')
subdir('gpu')
subdir('nest')

lowering = declare_dependency(
  link_with: static_library('weft_lowering', lowering_sources, dependencies: ir),
  dependencies: ir,
)
