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
llvm_core = declare_dependency(
  compile_args: ['-isystem', llvm_folders[0]],
  link_args: ['-L' + llvm_folders[1], llvm_libraries],
  dependencies: llvm_static ? [dependency('zlib'), dependency('libzstd', static: get_option('wheel'))] : [],
)
llvm = declare_dependency(dependencies: [llvm_core, cc.find_library('stdc++')])
# The JIT alone, for the Python package. The process may already hold another LLVM, or an older C++
# library, so it has private copies of both.
llvm_jit = declare_dependency(
  sources: files('jit.c'),
  link_args: ['-Wl,--gc-sections,--exclude-libs=ALL'],
  dependencies: [ir, threads, llvm_core, cc.find_library('stdc++', static: llvm_static)],
)
backend_dependencies += [llvm, threads]
backend_sources += files(
  'aarch64.c',
  'aarch64_dots.c',
  'aarch64_lanes.c',
  'aarch64_widths.c',
  'arithmetic.c',
  'atomic.c',
  'build.c',
  'codegen.c',
  'compile_time.c',
  'cpu_matrices.c',
  'expr.c',
  'function.c',
  'interface.c',
  'jit.c',
  'lanewise.c',
  'lines.c',
  'memory.c',
  'nvptx.c',
  'nvptx_instructions.c',
  'nvptx_parameters.c',
  'nvptx_text.c',
  'nvptx_versions.c',
  'nvptx_warps.c',
  'nvptx_words.c',
  'ptx_reader.c',
  'stmt.c',
  'tables.c',
  'unit.c',
  'x86.c',
  'x86_permutes.c',
)
