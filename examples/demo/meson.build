bilateral_grid = custom_target(
  input: '../apps/bilateral_grid.weft',
  output: ['bilateral_grid.a', 'bilateral_grid.h'],
  command: [weft, '@INPUT@', '-o', '@OUTDIR@', 'target=host-cuda,host-vulkan,host'],
)
demo = executable(
  'demo',
  'demo.c',
  bilateral_grid,
  dependencies: [runner, threads, cc.find_library('dl')],
  build_by_default: false,
)
