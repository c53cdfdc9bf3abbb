backend_sources = files('memo.c')
backend_dependencies = [ir]
subdir('interface')
subdir('llvm')
subdir('object')
subdir('reference')
subdir('spirv')

backends = declare_dependency(
  link_with: static_library('weft_backends', backend_sources, dependencies: backend_dependencies),
  dependencies: backend_dependencies,
)
