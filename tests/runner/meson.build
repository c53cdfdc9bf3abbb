test('call-harness', executable('harness_test', 'harness_test.c', dependencies: runner), suite: 'runner')

# Debian's packages are for its own Python, which may not be the first on the PATH.
runner_python = find_program('python3')
if run_command(runner_python, '-c', 'import numpy, PIL', check: false).returncode() != 0
  runner_python = find_program('/usr/bin/python3', 'python3')
endif
foreach name : ['formats', 'colour', 'commands', 'interface', 'advice', 'tutorial']
  test(
    'runner-' + name,
    runner_python,
    args: [files(name + '_test.py'), weft, runner_library],
    env: python_env + {'WEFT_TEST_LINK_FLAGS': sanitizers == 'none' ? '' : '-fsanitize=' + sanitizers},
    protocol: 'tap',
    suite: 'runner',
    timeout: 600,
  )
endforeach

test(
  'demo',
  runner_python,
  args: [files('demo_test.py'), demo],
  env: python_env,
  protocol: 'tap',
  suite: 'runner',
  timeout: 120,
)
