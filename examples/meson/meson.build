# With Weft's share/pkgconfig in PKG_CONFIG_PATH, or its source in subprojects/weft:
#   meson setup build && ninja -C build && build/main
project('brighten', 'c', meson_version: '>= 1.0')

weft_dep = dependency('weft', fallback: 'weft')
weft = generator(
  find_program(weft_dep.get_variable('weft')),
  output: ['@BASENAME@.o', '@BASENAME@.h'],
  depfile: '@BASENAME@.d',
  arguments: [
    '@INPUT@',
    '-o', '@BUILD_DIR@',
    '-n', '@BASENAME@',
    '-e', 'object,c_header',
    '--depfile', '@DEPFILE@',
    '@EXTRA_ARGS@',
  ],
)

executable(
  'main',
  'main.c',
  weft.process('brighten.weft', extra_args: ['target=host']),
  dependencies: weft_dep,
)
