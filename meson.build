project(
  'weft',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'warning_level=2', 'werror=true', 'optimization=2', 'debug=false'],
)

cc = meson.get_compiler('c')
# The compiler runs on the machine that builds, so a cross build uses an installed one.
if meson.is_subproject() and meson.is_cross_build()
  weft = find_program('weft', native: true)
  subdir('compiler/integration/meson')
  subdir_done()
endif

add_project_arguments(
  '-D_GNU_SOURCE',
  '-Wshadow',
  '-Wvla',
  '-Wno-missing-field-initializers',
  '-ffp-contract=off',
  language: 'c',
)
# GCC 12 can rewrite a loop over structs to index from address 0, then takes the function to have no
# effect, and drops its calls.
if cc.get_id() == 'gcc' and cc.version().version_compare('< 14')
  add_project_arguments('-fno-ivopts', language: 'c')
endif
# Otherwise undefined behaviour is only printed, and a test that meets it passes.
sanitizers = get_option('b_sanitize')
if sanitizers != 'none'
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif
root = include_directories('.')
libm = cc.find_library('m')
threads = dependency('threads')
version_define = '-DWEFT_VERSION="@0@"'.format(meson.project_version())
# A wheel and a subproject get just the compiler and what goes with it.
standalone = not meson.is_subproject() and not get_option('wheel')

subdir('ir')
subdir('runtime')
subdir('lowering')
subdir('backends')
subdir('compiler')

weft = executable(
  'weft',
  cli_sources,
  c_args: version_define,
  # Relocating all of LLVM would take longer than the rest of start-up.
  link_args: llvm_static ? ['-no-pie', '-Wl,--gc-sections'] : [],
  dependencies: [compiler, runner, runtime_native],
  install: not meson.is_subproject(),
)
subdir('compiler/integration')

if standalone and get_option('tests')
  subdir('examples/demo')
  subdir('tests')
endif
