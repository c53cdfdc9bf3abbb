backend_harness = static_library('backend_harness', 'harness.c', dependencies: compiler)
foreach name : ['accesses', 'kernels', 'statements', 'targets']
  test(
    name,
    executable(name, name + '.c', link_with: backend_harness, dependencies: [compiler, runtime_native]),
    protocol: 'tap',
    suite: 'backend',
    timeout: 240,
  )
endforeach
