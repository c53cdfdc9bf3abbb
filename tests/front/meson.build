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

if cc.get_id() == 'clang'
  executable(
    'source_fuzzer',
    'source_fuzzer.c',
    dependencies: compiler,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
else
  # So that it is compiled, and linted, all the same.
  static_library('source_fuzzer', 'source_fuzzer.c', dependencies: ir)
endif
