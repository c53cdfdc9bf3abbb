# `./dev test` installs the wheel in that folder. Without it, these report a skip.
halide_env = integration_env + {'PYTHON': meson.project_build_root() / 'halide/bin/python'}
foreach name : ['import', 'projects']
  test(
    'halide ' + name,
    python,
    args: [files(name + '_test.py'), meson.project_build_root()],
    depends: [weft, manual],
    env: halide_env,
    protocol: 'tap',
    suite: 'halide',
    timeout: 600,
  )
endforeach
