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
    files('../../compiler/tools/report/typical.c'),
    [front_sources, transform_sources, autoschedule_sources, lowering_sources, ir_sources],
  ],
}
# The source harness takes minutes to build, so it is built only on request.
runs = {'npy': 30000, 'target': 100000}

checks = ['-fsanitize=fuzzer,address,undefined']
instrument = generator(
  runtime_clang,
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
  arguments: checks + [
    ['-c', '-O1', '-g1', '-D_GNU_SOURCE', '-I' + meson.project_source_root()],
    ['-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)

foreach name, sources : harness_sources
  harness = custom_target(
    input: instrument.process(files(name + '.c'), sources, preserve_path_from: meson.project_source_root()),
    output: name + '_fuzzer',
    command: [runtime_clang, checks, '@INPUT@', '-o', '@OUTPUT@'],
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
