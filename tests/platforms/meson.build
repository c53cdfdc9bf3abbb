# `./dev test` takes a system of each kind and a sample of the programs. The suite `platforms` has
# the rest, and is for `./dev platforms`.
platform_tap = {'protocol': 'tap', 'env': python_env, 'timeout': 1800}
foreach system, is_usual : {
  'mingw': false,
  'lld-link': true,
  'musl': true,
  'arm-64-android': true,
  'x86-64-android': false,
  'arm-64-ios': true,
  'arm-64-osx': false,
  'x86-64-osx': false,
}
  test(
    'system-' + system,
    python,
    args: [files('system_test.py'), weft, system],
    suite: is_usual ? 'systems' : 'platforms',
    kwargs: platform_tap,
  )
endforeach

programs_on = [files('programs.py'), weft, run_programs]
test(
  'programs-windows-sample',
  python,
  args: [programs_on, 'mingw,lld-link', '-avx2', '--every', '16', program_folders],
  suite: 'systems',
  kwargs: platform_tap,
)
foreach name, words : {
  'windows': ['mingw,lld-link', ''],
  'windows-vulkan': ['mingw,lld-link', '-vulkan'],
  'musl': ['musl', ''],
  'x86-64-android': ['x86-64-android', '-sse41'],
  'arm-64-android': ['arm-64-android', ''],
  'x86-64-osx': ['x86-64-osx', ''],
  'arm-64-osx': ['arm-64-osx', ''],
  'arm-64-ios': ['arm-64-ios', ''],
}
  test(
    'programs-' + name,
    python,
    args: [programs_on, words, program_folders],
    suite: 'platforms',
    kwargs: platform_tap,
  )
endforeach
