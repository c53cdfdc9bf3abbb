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
