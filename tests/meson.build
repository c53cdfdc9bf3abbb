# For every test in Python.
python_env = {
  'PYTHONDONTWRITEBYTECODE': '1',
  'PYTHONPATH': meson.current_source_dir() + ':' + meson.project_build_root() / 'compiler/integration/python',
}

if sanitizers == 'none'
  add_test_setup('usual', is_default: true, exclude_suites: ['kit', 'platforms'])
else
  add_test_setup(
    'sanitized',
    is_default: true,
    exclude_suites: ['kit', 'platforms', 'systems'],
    timeout_multiplier: 10,
    env: {
      # Otherwise a finding has the exit code that many tests expect of an error.
      'ASAN_OPTIONS': 'exitcode=99',
      'UBSAN_OPTIONS': 'exitcode=99:print_stacktrace=1',
      'LSAN_OPTIONS': 'print_suppressions=0:suppressions="@0@/leaks.supp"'.format(meson.current_source_dir()),
    },
  )
endif

test('links', python, args: files('links.py'), env: python_env, protocol: 'tap', suite: 'docs')

subdir('backend')
subdir('front')
subdir('programs')
subdir('fuzz')
subdir('autoschedule')
subdir('corpus')
subdir('math') # Has the evaluator that lowering's tests use.
subdir('lowering')
subdir('proofs')
subdir('report')
subdir('runtime')
subdir('vulkan')
subdir('externs')
subdir('platforms')
subdir('bench')
subdir('runner')
subdir('libfuzzer')
subdir('integration')
subdir('releases')
subdir('halide')
subdir('scale')
subdir('kit')
