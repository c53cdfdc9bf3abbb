# What a project that has Weft as a subproject gets, given the program `weft`.
weft_dep = declare_dependency(
  include_directories: include_directories('../../../runtime/include'),
  dependencies: [dependency('threads'), cc.find_library('dl', required: false)],
  variables: {'weft': 'weft'},
)
meson.override_dependency('weft', weft_dep)

# Meson calls both of Apple's systems darwin.
is_ios = cc.get_define('__ENVIRONMENT_IPHONE_OS_VERSION_MIN_REQUIRED__') != ''
system = is_ios ? 'ios' : host_machine.system()
weft_generator = generator(
  weft,
  output: [system == 'windows' ? '@BASENAME@.obj' : '@BASENAME@.o', '@BASENAME@.h'],
  depfile: '@BASENAME@.d',
  arguments: [
    '@INPUT@',
    '-o', '@BUILD_DIR@',
    '-n', '@BASENAME@',
    '-e', 'object,c_header',
    '--depfile', '@DEPFILE@',
    meson.is_cross_build() ? ['--host', host_machine.cpu_family() + '-' + system] : [],
    '@EXTRA_ARGS@',
  ],
)
