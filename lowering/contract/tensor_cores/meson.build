lowering_sources += files(
  'fragments.c',
  'groups.c',
  'plan.c',
  'tiles.c',
  'versions.c',
  'warps.c',
)
