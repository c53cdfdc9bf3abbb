test(
  'harness',
  find_program('python3'),
  args: ['-B', files('test_bench.py'), weft],
  suite: 'bench',
  timeout: 120,
)
