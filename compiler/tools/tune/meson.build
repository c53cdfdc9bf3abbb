compiler_sources += files('bench.c', 'candidates.c', 'export.c', 'local.c')
compiler_sources += custom_target(
  input: 'runner_text.S',
  output: 'runner_text.o',
  depend_files: [
    files('bench.c', 'bench.h', 'runner.c'),
    files('../../../ir/support/default_extent.h', '../../runner/array.h', '../../runner/harness.h'),
    harness_sources,
    files('../../../ir/support/arena.c', '../../../ir/support/arena.h', '../../../ir/support/clock.h'),
    files('../../../ir/support/text.c', '../../../ir/support/text.h'),
    runtime_header,
  ],
  command: [runtime_clang, '-I' + meson.project_source_root(), '-c', '@INPUT0@', '-o', '@OUTPUT@'],
)
# So that it is checked like any other source.
static_library('weft_runner', 'runner.c', dependencies: compiler_dependencies)
