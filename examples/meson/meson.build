# With Weft's share/pkgconfig in PKG_CONFIG_PATH, or its source in subprojects/weft:
#   meson setup build && ninja -C build && build/main
# With a cross file, `weft` must be on the PATH.
project('brighten', 'c', meson_version: '>= 1.0')

cc = meson.get_compiler('c')
if meson.is_cross_build()
  # Meson calls both of Apple's systems darwin.
  is_ios = cc.get_define('__ENVIRONMENT_IPHONE_OS_VERSION_MIN_REQUIRED__') != ''
  host = ['--host', host_machine.cpu_family() + '-' + (is_ios ? 'ios' : host_machine.system())]
  program = find_program('weft', native: true)
  weft_dep = [dependency('threads'), cc.find_library('dl', required: false)]
else
  host = []
  weft_dep = dependency('weft', fallback: 'weft')
  program = find_program(weft_dep.get_variable('weft'))
endif

weft = generator(
  program,
  output: [host_machine.system() == 'windows' ? '@BASENAME@.obj' : '@BASENAME@.o', '@BASENAME@.h'],
  depfile: '@BASENAME@.d',
  arguments: [
    '@INPUT@',
    '-o', '@BUILD_DIR@',
    '-n', '@BASENAME@',
    '-e', 'object,c_header',
    '--depfile', '@DEPFILE@',
    host,
    '@EXTRA_ARGS@',
  ],
)

executable(
  'main',
  'main.c',
  weft.process('brighten.weft', extra_args: ['target=host']),
  dependencies: weft_dep,
)
