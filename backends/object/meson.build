backend_sources += files('archive.c', 'bundled_runtime.c', 'coff.c', 'elf_merge.c', 'elf_reader.c', 'symbols.c')

bundle = [runtime_clang, '-c', '@INPUT0@', '-o', '@OUTPUT@']
backend_sources += custom_target(
  input: ['bundle.S', runtime_header],
  output: 'bundle_header.o',
  command: [bundle, '-I' + meson.project_source_root() / 'runtime/include'],
)
foreach platform, row : runtime_platforms
  inputs = ['bundle.S']
  flags = ['-DPLATFORM=' + platform, '-I' + meson.project_build_root() / 'runtime']
  foreach part, object : runtime_objects[platform]
    inputs += object
  endforeach
  if platform in runtime_joined
    inputs += runtime_joined[platform]
    flags += '-DBITCODE'
  endif
  backend_sources += custom_target(
    input: inputs,
    output: 'bundle_@0@.o'.format(platform),
    command: [bundle, flags, '-DPARTS=' + ','.join(runtime_objects[platform].keys())],
  )
endforeach
