compiler_sources = files('files.c', 'programs.c')
compiler_dependencies = [lowering, backends, threads]
subdir('autoschedule')
subdir('driver')
subdir('front')
subdir('integration/halide')
subdir('runner')
subdir('tools/check')
subdir('tools/report')
subdir('tools/tune')
subdir('transform')

compiler = declare_dependency(
  link_with: static_library('weft_compiler', compiler_sources, dependencies: compiler_dependencies),
  dependencies: compiler_dependencies,
)
subdir('cli')
