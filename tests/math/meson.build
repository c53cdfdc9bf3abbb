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
