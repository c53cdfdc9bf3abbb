harness_sources = {
  'npy': files(
    '../../compiler/runner/array.c',
    '../../compiler/runner/npy.c',
    '../../ir/support/arena.c',
    '../../ir/support/text.c',
  ),
  'target': files(
    '../../ir/support/arena.c',
    '../../ir/support/text.c',
    '../../ir/target/device.c',
    '../../ir/target/host.c',
    '../../ir/target/platform.c',
    '../../ir/target/target.c',
  ),
  'source': [
    files('../../compiler/driver/schedule_file.c', '../../compiler/files.c'),
    [front_sources, transform_sources, autoschedule_sources, lowering_sources, ir_sources],
  ],
}
# The source harness takes minutes to build, so it is built only on request.
runs = {'npy': 30000, 'target': 100000}

foreach name, sources : harness_sources
  harness = custom_target(
    input: [name + '.c', sources],
    output: name + '_fuzzer',
    command: [
      runtime_clang,
      ['-O1', '-g', '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all'],
      ['-D_GNU_SOURCE', '-I' + meson.project_source_root(), '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
  if name in runs
    test(
      'libfuzzer-' + name,
      runner_python,
      args: [files('run.py'), harness, '-runs=@0@'.format(runs[name]), '-seed=1', '-verbosity=0'],
      timeout: 240,
    )
  endif
endforeach
