lowering_sources += files(
  'fragments.c',
  'groups.c',
  'plan.c',
  'reads.c',
  'sources.c',
  'tiles.c',
  'versions.c',
  'views.c',
  'warps.c',
)
