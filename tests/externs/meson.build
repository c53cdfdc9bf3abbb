# The program tests' runner again, in a process that defines their C functions.
stages = shared_library('stages', 'stages.c', include_directories: root)
run_extern_programs = executable(
  'run_programs',
  '../programs/runner/main.c',
  dependencies: program_support,
  link_with: stages,
  link_args: ['-Wl,--no-as-needed', stages.full_path()],
)
extern_programs = meson.current_source_dir() / 'programs'
externs_tap = {'protocol': 'tap', 'suite': 'externs', 'timeout': 300}
foreach name, words : {'host': 'target=host', 'cuda': 'target=host-cuda', 'auto': '--auto'}
  test('externs-' + name, run_extern_programs, args: [words, extern_programs], kwargs: externs_tap)
endforeach
test(
  'externs-vulkan',
  validated,
  args: [run_extern_programs, 'target=host-vulkan', extern_programs],
  kwargs: externs_tap,
)
test(
  'externs-commands',
  python,
  args: [files('commands_test.py'), weft, stages],
  env: python_env,
  kwargs: externs_tap,
)

foreach api, target : compiled_targets
  pipelines = []
  foreach name : ['on_host', 'on_device', 'sorted', 'pointers']
    pipelines += custom_target(
      input: 'callers.weft',
      output: '@0@_@1@.o'.format(name, api),
      command: [weft, '@INPUT@', '-g', name, '-n', name + '_' + api, compile_object, target],
    )
  endforeach
  program = executable(
    'callers_' + api,
    ['callers_test.c', 'stages.c', pipelines],
    c_args: '-DAPI="@0@"'.format(api),
    dependencies: runtime_test,
  )
  if api == 'vulkan'
    test('extern callers on vulkan', validated, args: program, kwargs: externs_tap)
  else
    test('extern callers on ' + api, program, kwargs: externs_tap)
  endif
  if api == 'cuda'
    test('extern callers on a stand-in', program, kwargs: with_stand_in + externs_tap)
  endif
endforeach
