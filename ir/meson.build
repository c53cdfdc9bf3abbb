ir_sources = []
subdir('support')
subdir('core')
subdir('schedule')
subdir('target')
subdir('analysis')
subdir('simplify')

ir = declare_dependency(
  link_with: static_library('weft_ir', ir_sources, include_directories: root),
  include_directories: root,
  dependencies: libm,
)
