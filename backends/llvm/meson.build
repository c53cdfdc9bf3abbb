# Meson's own way of finding LLVM needs a C++ compiler.
llvm_config = find_program(get_option('llvm_config'))
llvm_static = get_option('llvm_link') == 'static' or (
  get_option('llvm_link') == 'auto' and get_option('optimization') in ['2', '3']
)
llvm_folders = run_command(llvm_config, '--includedir', '--libdir', check: true).stdout().strip().split('\n')
llvm_libraries = run_command(
  llvm_config,
  llvm_static ? '--link-static' : '--link-shared',
  '--libs',
  ['x86', 'aarch64', 'nvptx', 'passes', 'orcjit', 'linker', 'bitreader', 'bitwriter'],
  check: true,
).stdout().split()
llvm = declare_dependency(
  compile_args: ['-isystem', llvm_folders[0]],
  link_args: ['-L' + llvm_folders[1], llvm_libraries],
  dependencies: [cc.find_library('stdc++'), llvm_static ? [dependency('zlib'), dependency('libzstd')] : []],
)
backend_dependencies += [llvm, threads]
backend_sources += files(
  'aarch64.c',
  'arithmetic.c',
  'atomic.c',
  'build.c',
  'codegen.c',
  'expr.c',
  'function.c',
  'interface.c',
  'jit.c',
  'lanewise.c',
  'lines.c',
  'memory.c',
  'nvptx.c',
  'nvptx_dots.c',
  'nvptx_parameters.c',
  'nvptx_text.c',
  'pace.c',
  'ptx_reader.c',
  'stmt.c',
  'tables.c',
  'unit.c',
  'x86.c',
)
