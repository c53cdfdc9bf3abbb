candidates = executable('candidates', 'candidates.c', dependencies: compiler)
# It goes to machines that have no LLVM.
executable(
  'timer',
  'timer.c',
  harness_sources,
  '../../compiler/tools/tune/bench.c',
  '../../ir/support/arena.c',
  '../../ir/support/text.c',
  include_directories: root,
  dependencies: [libm, dependency('dl')],
)

test(
  'corpus-tools',
  python,
  args: [files('corpus_test.py'), meson.current_build_dir()],
  env: python_env,
  protocol: 'tap',
  timeout: 300,
)
test(
  'corpus-results',
  python,
  args: [files('results_test.py'), candidates],
  env: python_env,
  protocol: 'tap',
  timeout: 600,
)
