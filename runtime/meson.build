# The runtime is compiled by clang for every platform that Weft targets, and embedded in the compiler.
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
    'core/settings.c',
    'core/threads.c',
  ),
  'gpu': files('gpu/arguments.c', 'gpu/call.c', 'gpu/interface.c', 'gpu/link.c', 'gpu/pool.c'),
  # An older release's `core` and `gpu` may be linked first, so later functions have parts of their own.
  'print': files('core/print.c'),
  'externs': files('core/externs.c'),
  'gpu_externs': files('gpu/externs.c'),
  'gpu_reports': files('gpu/reports.c'),
  'cuda': files('gpu/cuda/adapter.c', 'gpu/cuda/context.c', 'gpu/cuda/driver.c', 'gpu/cuda/launch.c'),
  'cuda_tensor_cores': files('gpu/cuda/tensor_cores.c'),
  'vulkan': vulkan_sources,
  'vulkan_exports': files('gpu/vulkan/exports.c'),
  'doctor': files('core/doctor.c'),
}
runtime_header = files('include/weft_runtime.h')

# The parts that differ from one system to the next.
os_common = files('os/recursive_mutex.c', 'os/x86.c')
os_posix = os_common + files('os/posix.c')
os_libraries = files('os/libraries.c')
os_parts = {
  'linux': {'os': os_posix + files('os/linux.c', 'os/cgroup.c'), 'libraries': os_libraries},
  'android': {'os': os_posix + files('os/linux.c'), 'libraries': os_libraries},
  'apple': {'os': os_posix + files('os/apple.c'), 'libraries': os_libraries},
  'windows': {'os': os_common + files('os/windows.c')},
}
# On Windows each is a part too; see os/linkage.h.
runtime_hooks = [
  'halide_cuda_acquire_context',
  'halide_cuda_get_stream',
  'halide_cuda_release_context',
  'halide_do_par_for',
  'halide_do_task',
  'halide_error',
  'halide_free',
  'halide_get_gpu_device',
  'halide_malloc',
  'halide_print',
  'halide_vulkan_acquire_context',
  'halide_vulkan_release_context',
  'weft_vulkan_device_info',
]

# The triples are those of ir/target/platform.c. A platform that is `like` an earlier one starts
# from that one's bitcode for all but the parts above.
runtime_platforms = {
  'x86_64_linux': {'triple': 'x86_64-unknown-linux-gnu', 'family': 'linux'},
  'aarch64_linux': {'triple': 'aarch64-unknown-linux-gnu', 'family': 'linux'},
  'x86_64_android': {'triple': 'x86_64-unknown-linux-android24', 'family': 'android', 'like': 'x86_64_linux'},
  'aarch64_android': {'triple': 'aarch64-unknown-linux-android24', 'family': 'android', 'like': 'aarch64_linux'},
  'x86_64_osx': {'triple': 'x86_64-apple-macosx10.15', 'family': 'apple'},
  'aarch64_ios': {'triple': 'arm64-apple-ios14.0', 'family': 'apple'},
  'aarch64_osx': {'triple': 'arm64-apple-macosx11.0', 'family': 'apple', 'like': 'aarch64_ios'},
  'x86_64_windows': {'triple': 'x86_64-pc-windows-msvc', 'family': 'windows'},
}

runtime_clang = find_program('clang-19')
runtime_link = find_program('llvm-link-19')
runtime_flags = [
  ['-std=c17', '-O2', '-Wall', '-Wextra', '-Werror', '-Wno-missing-field-initializers'],
  # A function that may be missing in ELF is always there in the other formats.
  '-Wno-pointer-bool-conversion',
  # Android has no bcmp, and Apple's systems do not document all that LLVM would call.
  ['-fno-builtin-bcmp', '-fno-builtin-memset_pattern16'],
  ['-fasynchronous-unwind-tables', '-fno-stack-protector', '-fno-ident'],
  '-I' + meson.project_source_root(),
  # Keeps to Clang's own headers. -ffreestanding would also make every small memcpy a call.
  ['-nostdlibinc', '-Wno-builtin-macro-redefined', '-U__STDC_HOSTED__', '-D__STDC_HOSTED__=0'],
  # For Vulkan's headers, which suit every platform. tests/backend/layers.py keeps the others out.
  ['-idirafter', '/usr/include'],
]

# For each platform, its parts' bitcode and objects by name.
runtime_bitcode = {}
runtime_objects = {}
# All of the bitcode as one module, from which `-e object` is made in Mach-O and COFF.
runtime_joined = {}
foreach platform, row : runtime_platforms
  is_windows = row['family'] == 'windows'
  target = ['--target=' + row['triple'], is_windows ? [] : '-fPIC']
  front_end = [
    target,
    # Neither C library of Windows runs the other's list of destructors.
    is_windows ? '-fregister-global-dtors-with-atexit' : [],
    ['-Xclang', '-default-function-attr'],
    ['-Xclang', 'probe-stack=' + (is_windows ? 'weft_probe_stack' : 'inline-asm')],
    # Outlined atomics would need libgcc.
    platform.startswith('aarch64') ? '-mno-outline-atomics' : [],
  ]
  bitcodes = {}
  objects = {}
  foreach part, sources : runtime_parts + os_parts[row['family']]
    name = platform + '_' + part
    if 'like' in row and part in runtime_parts
      bitcode = runtime_bitcode[row['like']][part]
    else
      pieces = []
      foreach source : sources
        pieces += custom_target(
          input: source,
          output: '@0@_@1@.bc'.format(name, pieces.length()),
          depfile: '@0@_@1@.d'.format(name, pieces.length()),
          command: [runtime_clang, front_end, runtime_flags, '-c', '-emit-llvm', '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'],
        )
      endforeach
      bitcode = custom_target(input: pieces, output: name + '.bc', command: [runtime_link, '@INPUT@', '-o', '@OUTPUT@'])
    endif
    bitcodes += {part: bitcode}
    objects += {
      part: custom_target(
        input: bitcode,
        output: name + '.o',
        command: [runtime_clang, target, '-c', '-O2', '-Wno-override-module', '-fno-addrsig', '-Xclang', '-disable-llvm-passes', '@INPUT@', '-o', '@OUTPUT@'],
      ),
    }
  endforeach
  foreach hook : is_windows ? runtime_hooks : []
    objects += {
      hook: custom_target(
        input: 'os/hook.S',
        output: '@0@_@1@.o'.format(platform, hook),
        command: [runtime_clang, target, '-c', '-DHOOK=' + hook, '@INPUT@', '-o', '@OUTPUT@'],
      ),
    }
  endforeach
  if row['family'] in ['apple', 'windows']
    pieces = []
    foreach part, bitcode : bitcodes
      pieces += bitcode
    endforeach
    runtime_joined += {
      platform: custom_target(
        input: pieces,
        output: platform + '.bc',
        command: [runtime_link, '--suppress-warnings', '@INPUT@', '-o', '@OUTPUT@'],
      ),
    }
  endif
  runtime_bitcode += {platform: bitcodes}
  runtime_objects += {platform: objects}
endforeach

# The same objects, for `weft doctor` and for tests; or with sanitizers, the sources instrumented.
native_parts = []
foreach part, sources : runtime_parts + os_parts['linux']
  native_parts += sanitizers == 'none' ? runtime_objects[host_machine.cpu_family() + '_linux'][part] : sources
endforeach
runtime_lib = static_library('weft_runtime', native_parts, include_directories: root)
runtime_native = declare_dependency(
  link_with: runtime_lib,
  include_directories: root,
  dependencies: [threads, cc.find_library('dl')],
)
