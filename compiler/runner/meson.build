# The compiler's tools use these too, and the Python package uses the first two. See harness.h.
harness_core_sources = files('harness.c', 'harness_shapes.c')
harness_sources = harness_core_sources + files('array.c', 'harness_buffers.c', 'harness_timer.c')
compiler_sources += harness_sources + files('json.c')

# A wheel has to start where these are not installed.
image_libraries = []
foreach name : ['libpng', 'libjpeg']
  image_libraries += dependency(name, static: get_option('wheel'))
endforeach

# Holds its own copy of the few support files that it uses, so that it links without the compiler.
runner_library = static_library(
  'weft_runner',
  harness_sources,
  'colour.c',
  'formats.c',
  'icc.c',
  'jpeg.c',
  'json.c',
  'linked.c',
  'npy.c',
  'peer.c',
  'pixels.c',
  'png.c',
  'print.c',
  'runner.c',
  'transfer.c',
  'words.c',
  '../files.c',
  '../../ir/support/arena.c',
  '../../ir/support/spelling.c',
  '../../ir/support/text.c',
  include_directories: root,
  dependencies: image_libraries,
  install: standalone, # Otherwise Meson makes a thin archive, which cannot be copied elsewhere.
)
if standalone
  install_headers('weft_runner.h')
endif
runner = declare_dependency(
  link_with: runner_library,
  include_directories: root,
  dependencies: [image_libraries, libm],
)
