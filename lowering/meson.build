lowering_sources = []
subdir('expand')
subdir('gpu')

lowering = declare_dependency(
  link_with: static_library('weft_lowering', lowering_sources, dependencies: ir),
  dependencies: ir,
)
