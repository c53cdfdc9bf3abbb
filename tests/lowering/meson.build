test(
  'simplify',
  executable('simplify_test', 'simplify_test.c', dependencies: evaluator),
  protocol: 'tap',
  suite: 'lowering',
  timeout: 300,
)
