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
