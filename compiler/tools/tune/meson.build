compiler_sources += files('bench.c', 'candidates.c', 'export.c', 'local.c')
compiler_sources += custom_target(
  input: ['runner_text.S', 'bench.h', 'bench.c', 'runner.c', runtime_header],
  output: 'runner_text.o',
  command: [runtime_clang, '-I' + meson.project_source_root(), '-c', '@INPUT0@', '-o', '@OUTPUT@'],
)
# So that it is checked like any other source.
static_library('weft_runner', 'runner.c', dependencies: compiler_dependencies)
