# The runtime is compiled by clang for every triple that Weft targets, and embedded in the compiler.
# It comes in parts, one archive member each, so that a program links only those it calls.
subdir('gpu/vulkan')

runtime_parts = {
  'core': files(
    'core/allocator.c',
    'core/buffer.c',
    'core/checks.c',
    'core/choose.c',
    'core/device.c',
    'core/memory.c',
    'core/overlap.c',
    'core/profile.c',
    'core/report.c',
    'core/threads.c',
    'os/cgroup.c',
    'os/system.c',
  ),
  'gpu': files('gpu/arguments.c', 'gpu/call.c', 'gpu/interface.c', 'gpu/link.c', 'gpu/pool.c'),
  # An older release's `core` and `gpu` may be linked first, so later functions have parts of their own.
  'print': files('core/print.c'),
  'externs': files('core/externs.c'),
  'tiles': files('os/tiles.c'),
  'gpu_externs': files('gpu/externs.c'),
  'gpu_reports': files('gpu/reports.c'),
  'cuda': files('gpu/cuda/adapter.c', 'gpu/cuda/context.c', 'gpu/cuda/driver.c', 'gpu/cuda/launch.c'),
  'cuda_tensor_cores': files('gpu/cuda/tensor_cores.c'),
  'vulkan': vulkan_sources,
  'vulkan_exports': files('gpu/vulkan/exports.c'),
  'doctor': files('core/doctor.c'),
}
runtime_triples = {'x86_64': 'x86_64-linux-gnu', 'aarch64': 'aarch64-linux-gnu'}
runtime_header = files('include/weft_runtime.h')

runtime_clang = find_program('clang-19')
runtime_link = find_program('llvm-link-19')
runtime_flags = [
  '-std=c17',
  '-O2',
  '-fPIC',
  '-D_GNU_SOURCE',
  '-Wall',
  '-Wextra',
  '-Werror',
  '-Wno-missing-field-initializers',
  '-fno-stack-protector',
  '-fno-ident',
  '-I' + meson.project_source_root(),
  # Vulkan's headers suit every triple, but a cross compiler does not look there.
  '-idirafter',
  '/usr/include',
]

# For each architecture, the parts' objects in the order above.
runtime_objects = {'x86_64': [], 'aarch64': []}
foreach part, sources : runtime_parts
  foreach arch, triple : runtime_triples
    name = arch + '_' + part
    clang = [runtime_clang, '--target=' + triple, '-c']
    # Outlined atomics would need libgcc.
    clang += arch == 'aarch64' ? ['-mno-outline-atomics'] : []
    pieces = []
    foreach source : sources
      pieces += custom_target(
        input: source,
        output: '@0@_@1@.bc'.format(name, pieces.length()),
        depfile: '@0@_@1@.d'.format(name, pieces.length()),
        command: [clang, runtime_flags, '-emit-llvm', '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'],
      )
    endforeach
    bitcode = custom_target(
      input: pieces,
      output: name + '.bc',
      command: [runtime_link, '@INPUT@', '-o', '@OUTPUT@'],
    )
    object = custom_target(
      input: bitcode,
      output: name + '.o',
      command: [clang, '-O2', '-fPIC', '-Xclang', '-disable-llvm-passes', '@INPUT@', '-o', '@OUTPUT@'],
    )
    runtime_objects += {arch: runtime_objects[arch] + [object]}
  endforeach
endforeach

# The same objects, for `weft doctor` and for tests; or with sanitizers, the sources instrumented.
native_parts = runtime_objects[host_machine.cpu_family()]
if sanitizers != 'none'
  native_parts = []
  foreach part, sources : runtime_parts
    native_parts += sources
  endforeach
endif
runtime_lib = static_library('weft_runtime', native_parts, include_directories: root)
runtime_native = declare_dependency(
  link_with: runtime_lib,
  include_directories: root,
  dependencies: [threads, cc.find_library('dl')],
)
