compiler_sources = files(
  'depfile.c',
  'driver.c',
  'emit.c',
  'files.c',
  'loader.c',
  'outputs.c',
  'ptxas.c',
  'schedule_file.c',
)
compiler_dependencies = [lowering, backends, threads]
subdir('autoschedule')
subdir('check')
subdir('front')
subdir('report')
subdir('tune')

compiler = declare_dependency(
  link_with: static_library('weft_compiler', compiler_sources, dependencies: compiler_dependencies),
  dependencies: compiler_dependencies,
)
subdir('runner')
subdir('cli')
