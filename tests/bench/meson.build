test(
  'harness',
  python,
  args: ['-B', files('test_bench.py'), weft],
  suite: 'bench',
  timeout: 120,
)
