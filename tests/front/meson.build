cases_test = executable('cases_test', 'cases_test.c', dependencies: compiler)
foreach name : ['errors', 'illegal_schedules', 'schedules', 'values']
  test(name, cases_test, args: files(name + '.weft'), protocol: 'tap', suite: 'front')
endforeach

test(
  'files',
  executable('files_test', 'files_test.c', dependencies: compiler),
  protocol: 'tap',
  suite: 'front',
  timeout: 300,
)

custom_target(
  input: ['source_fuzzer.c', front_sources, autoschedule_sources, lowering_sources, ir_sources],
  output: 'source_fuzzer',
  command: [
    runtime_clang,
    ['-O1', '-g', '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all'],
    ['-D_GNU_SOURCE', '-I' + meson.project_source_root(), '@INPUT@', '-o', '@OUTPUT@'],
  ],
)
