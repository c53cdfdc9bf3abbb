compiler_sources += files(
  'inlined.c',
  'listing.c',
  'machine_code.c',
  'measure.c',
  'page.c',
  'report.c',
  'typical.c',
  'warnings.c',
)
compiler_sources += custom_target(
  input: [
    'assets.S',
    'page/code.js',
    'page/graph.js',
    'page/main.js',
    'page/model.js',
    'page/page.css',
    'page/page.html',
    'page/tables.js',
    'page/viewer.js',
  ],
  output: 'assets.o',
  command: [runtime_clang, '-I' + meson.current_source_dir() / 'page', '-c', '@INPUT0@', '-o', '@OUTPUT@'],
)
