project(
  'weft',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'warning_level=2', 'werror=true', 'optimization=2', 'debug=false'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-Wshadow',
  '-Wvla',
  '-Wno-missing-field-initializers',
  '-ffp-contract=off',
  language: 'c',
)
root = include_directories('.')
libm = cc.find_library('m')
threads = dependency('threads')

subdir('ir')
subdir('runtime')
subdir('lowering')
subdir('backends')
subdir('compiler')

weft = executable(
  'weft',
  cli_sources,
  c_args: '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  # Relocating all of LLVM would take longer than the rest of start-up.
  link_args: llvm_static ? ['-no-pie', '-Wl,--gc-sections'] : [],
  dependencies: [compiler, runner, runtime_native],
)

subdir('examples/demo')
subdir('tests')
