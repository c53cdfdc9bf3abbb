fuzz = executable(
  'fuzz',
  'algorithm.c',
  'expressions.c',
  'main.c',
  'schedules.c',
  'shrink.c',
  dependencies: program_support,
)

# A minute in all. Failing cases are left in the build folder.
foreach name, run : {
  'host': ['host', '30'],
  'sse2': ['x86-64-linux', '10'],
  'cuda': ['host-cuda', '10'],
  'vulkan': ['host-vulkan', '10'],
}
  test(
    'fuzz-' + name,
    fuzz,
    args: ['target=' + run[0], '--seconds', run[1], '--failures', '1'],
    workdir: meson.current_build_dir(),
    timeout: 400,
  )
endforeach
test(
  'fuzz-arm',
  under_qemu,
  args: [fuzz, 'target=arm-64-linux', '--cases', '40'],
  protocol: 'tap',
  timeout: 400,
)
