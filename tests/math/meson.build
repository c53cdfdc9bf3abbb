evaluator = declare_dependency(
  link_with: static_library(
    'evaluator',
    ['accuracy.c', 'evaluate.c', 'random_expr.c'],
    dependencies: ir,
  ),
  dependencies: ir,
)

foreach name : ['expand', 'functions']
  test(
    name,
    executable(name + '_test', name + '_test.c', dependencies: [evaluator, lowering]),
    protocol: 'tap',
    suite: 'math',
    timeout: 300,
  )
endforeach

measure = executable('measure', 'measure.c', dependencies: evaluator)
foreach machine : ['host', 'sse2', 'aarch64', 'cuda', 'vulkan']
  test(
    'compiled-' + machine,
    python,
    args: [files('compiled_test.py'), weft, measure, runtime_clang.full_path(), machine],
    suite: 'math',
    timeout: 300,
  )
endforeach

foreach machine, command : {
  'host': [run_programs, 'target=host'],
  'sse2': [run_programs, 'target=x86-64-linux'],
  'aarch64': [under_qemu.full_path(), run_programs, 'target=arm-64-linux'],
  'cuda': [run_programs, 'target=host-cuda'],
  'vulkan': [run_programs, 'target=host-vulkan'],
}
  test(
    'fixed-point-' + machine,
    python,
    args: [files('fixed_point_test.py'), command],
    protocol: 'tap',
    suite: 'math',
    timeout: 300,
  )
endforeach
