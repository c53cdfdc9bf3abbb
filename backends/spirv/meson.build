backend_sources += files(
  'atomic.c',
  'builder.c',
  'expr.c',
  'kernel.c',
  'matrix.c',
  'memory.c',
  'operations.c',
  'pages.c',
  'parameters.c',
  'spirv.c',
  'storage.c',
)
# SPIRV-Tools is C++, and Debian ships it as a static library alone.
backend_dependencies += [cc.find_library('SPIRV-Tools'), cc.find_library('stdc++')]
