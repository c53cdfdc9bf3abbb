backend_harness = static_library('backend_harness', 'harness.c', dependencies: compiler)
foreach name : ['accesses', 'kernels', 'ptx_patches', 'statements', 'targets']
  test(
    name,
    executable(name, name + '.c', link_with: backend_harness, dependencies: [compiler, runtime_native]),
    protocol: 'tap',
    suite: 'backend',
    timeout: 240,
  )
endforeach

test('layers', python, args: files('layers.py'), suite: 'backend')

target_sources = files(
  '../../ir/support/arena.c',
  '../../ir/support/text.c',
  '../../ir/target/device.c',
  '../../ir/target/host.c',
  '../../ir/target/platform.c',
  '../../ir/target/target.c',
)
fuzz_target = custom_target(
  input: ['fuzz_target.c', target_sources],
  output: 'fuzz_target',
  command: [
    runtime_clang,
    ['-O1', '-g', '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all'],
    ['-I' + meson.project_source_root(), '@INPUT@', '-o', '@OUTPUT@'],
  ],
)
test(
  'fuzz_target',
  find_program('env'),
  args: [fuzz_target, '-runs=100000', '-seed=1', '-max_len=200', '-verbosity=0'],
  suite: 'backend',
  timeout: 120,
)

foreach name : ['command_line', 'depfiles', 'device_limits', 'overwriting']
  test(
    name,
    python,
    args: [files(name + '.py'), weft],
    env: python_env,
    protocol: 'tap',
    suite: 'backend',
    timeout: 300,
  )
endforeach
