test(
  'simplify',
  executable('simplify_test', 'simplify_test.c', dependencies: evaluator),
  protocol: 'tap',
  suite: 'lowering',
  timeout: 300,
)

test(
  'validate',
  executable(
    'validate_test',
    'validate_test.c',
    link_with: backend_harness,
    dependencies: [compiler, runtime_native],
  ),
  protocol: 'tap',
  suite: 'lowering',
)

test('passes', python, args: [files('passes_test.py'), weft], env: python_env, protocol: 'tap', suite: 'lowering')
