compiler_sources += files('directives.c', 'generator.c')
# The plugin is compiled on the user's machine, against the Halide that is there.
compiler_sources += custom_target(
  input: 'plugin_text.S',
  output: 'plugin_text.o',
  depend_files: files(
    'plugin/arguments.cpp',
    'plugin/calls.cpp',
    'plugin/expressions.cpp',
    'plugin/graph.cpp',
    'plugin/idioms.cpp',
    'plugin/layout.cpp',
    'plugin/plugin.cpp',
    'plugin/schedule.cpp',
    'plugin/statements.cpp',
    'plugin/terms.cpp',
    'plugin/terms.h',
    'plugin/translator.h',
  ),
  command: [runtime_clang, '-I' + meson.project_source_root(), '-c', '@INPUT0@', '-o', '@OUTPUT@'],
)
