backend_sources += files('archive.c', 'bundled_runtime.c', 'elf_merge.c', 'elf_reader.c')
backend_sources += custom_target(
  input: ['bundle.S', runtime_header, runtime_objects['x86_64'], runtime_objects['aarch64']],
  output: 'bundle.o',
  command: [
    runtime_clang,
    '-DPARTS=' + ','.join(runtime_parts.keys()),
    '-I' + meson.project_build_root() / 'runtime',
    '-I' + meson.project_source_root() / 'runtime/include',
    ['-c', '@INPUT0@', '-o', '@OUTPUT@'],
  ],
)
