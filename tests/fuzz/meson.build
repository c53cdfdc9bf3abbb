fuzz = executable(
  'fuzz',
  'algorithm.c',
  'case.c',
  'contractions.c',
  'domains.c',
  'expressions.c',
  'failures.c',
  'folds.c',
  'main.c',
  'reads.c',
  'recurrences.c',
  'repeats.c',
  'schedules.c',
  'screen.c',
  'shrink.c',
  'stages.c',
  link_args: '-Wl,--export-dynamic-symbol=shifted',
  dependencies: program_support,
)

# About a minute in all, of the same cases on any machine. Failing cases are left in the build folder.
# Each row has a target, a first seed, a count and perhaps a mode.
foreach name, run : {
  'host': ['host', '0', '180'],
  'sse2': ['x86-64-linux', '0', '60'],
  'cuda': ['host-cuda', '0', '40'],
  'vulkan': ['host-vulkan', '0', '13'],
  'gradients': ['host', '100', '14', ['--gradients', '--quick']],
  'contractions-host': ['host', '0', '30', '--contractions'],
  'contractions-cuda': ['host-cuda', '30', '8', '--contractions'],
  'contractions-vulkan': ['host-vulkan', '40', '4', '--contractions'],
}
  test(
    'fuzz-' + name,
    fuzz,
    args: ['target=' + run[0], '--seed', run[1], '--cases', run[2], '--failures', '1', run.get(3, [])],
    workdir: meson.current_build_dir(),
    timeout: 400,
  )
endforeach
test(
  'fuzz-arm',
  under_qemu,
  args: [fuzz, 'target=arm-64-linux', '--cases', '28'],
  protocol: 'tap',
  timeout: 400,
)
test('fuzz-coverage', fuzz, args: ['--coverage', '--cases', '4000'], timeout: 120)
