lowering_sources = files('lower.c')
subdir('bounds')
subdir('nest')
subdir('combine')
subdir('contract')
subdir('contract/cpu')
subdir('contract/tensor_cores')
subdir('loops')
subdir('gpu')
subdir('vector')
subdir('memory')
subdir('host')
subdir('expand')
subdir('baseline')

lowering = declare_dependency(
  link_with: static_library('weft_lowering', lowering_sources, dependencies: ir),
  dependencies: ir,
)
