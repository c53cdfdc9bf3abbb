integration_env = python_env + {
  'WEFT_COMPILER': weft.full_path(),
  'WEFT_FRAMEWORKS_PYTHON': meson.project_build_root() / 'frameworks/bin/python',
}
integration = {'protocol': 'tap', 'suite': 'integration', 'timeout': 600, 'env': integration_env}

test(
  'build systems',
  python,
  args: [files('builds_test.py'), meson.project_build_root()],
  depends: [weft, manual],
  kwargs: integration,
)

if sanitizers.contains('address')
  # The package's C half is instrumented, but Python is not, and it frees little at exit.
  asan = run_command(cc.cmd_array(), '-print-file-name=libasan.so', check: true).stdout().strip()
  integration += {'env': integration_env + {'LD_PRELOAD': asan, 'ASAN_OPTIONS': 'detect_leaks=0'}}
endif
foreach name : ['python', 'arguments', 'dask', 'cuda', 'torch', 'jax', 'gradcheck']
  test(
    name + ' callers',
    python,
    args: has_python_package ? files(name + '_test.py') : [
      '-c',
      'print("1..1"); print("ok 1 # SKIP needs Python 3.11 and its headers")',
    ],
    depends: has_python_package ? [weft, python_package] : [],
    kwargs: integration,
  )
endforeach
