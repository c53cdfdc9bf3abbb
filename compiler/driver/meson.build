compiler_sources += files(
  'depfile.c',
  'driver.c',
  'emit.c',
  'loader.c',
  'outputs.c',
  'ptxas.c',
  'schedule_file.c',
)
