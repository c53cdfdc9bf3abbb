compiler_sources += files(
  'allowances.c',
  'budget.c',
  'call.c',
  'check.c',
  'differences.c',
  'expect.c',
  'guard.c',
  'probe.c',
  'shapes.c',
  'trial.c',
  'trial_data.c',
)
