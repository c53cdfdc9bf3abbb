ir_sources += files(
  'apply.c',
  'finish.c',
  'legality.c',
  'levels.c',
  'loops.c',
  'nests.c',
  'print.c',
  'rfactor.c',
  'staging.c',
  'updates.c',
)
