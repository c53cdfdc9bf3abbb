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
