compiler_sources = []
compiler_dependencies = [lowering, backends, threads]
subdir('autoschedule')
subdir('check')
subdir('front')

compiler = declare_dependency(
  link_with: static_library('weft_compiler', compiler_sources, dependencies: compiler_dependencies),
  dependencies: compiler_dependencies,
)
subdir('cli')
