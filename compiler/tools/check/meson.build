compiler_sources += files(
  'call.c',
  'check.c',
  'expect.c',
  'guard.c',
  'probe.c',
  'shapes.c',
  'trial.c',
  'trial_data.c',
)
