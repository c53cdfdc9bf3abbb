integration_env = python_env + {'WEFT_COMPILER': weft.full_path()}
integration = {'protocol': 'tap', 'suite': 'integration', 'timeout': 600, 'env': integration_env}

test(
  'build systems',
  python,
  args: [files('builds_test.py'), meson.project_build_root()],
  depends: [weft, manual],
  kwargs: integration,
)
foreach name : ['python', 'dask', 'cuda']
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
