test('kit script', python, args: files('run_test.py'), env: python_env, protocol: 'tap')

# Only the kit has these. Without a GPU they would add nothing to the other tests.
kit = {'protocol': 'tap', 'suite': 'kit', 'timeout': 3000}
foreach api : ['cuda', 'vulkan']
  test('programs-auto-' + api, run_programs, args: ['--auto', 'target=host-' + api, program_folders], kwargs: kit)
  test(
    'programs around pipelines on ' + api,
    python,
    args: [files('../runtime/programs_test.py'), weft],
    env: python_env + {'ONLY': api},
    kwargs: kit,
  )
  test(
    'commands on ' + api,
    python,
    args: [files('../runner/commands_test.py'), weft, runner_library],
    env: python_env + {'ONLY': 'test_' + api, 'WEFT_TEST_LINK_FLAGS': ''},
    kwargs: kit,
  )
  test(
    'device limits on ' + api,
    python,
    args: [files('../backend/device_limits.py'), weft],
    env: python_env + {'ONLY': 'on_' + api},
    kwargs: kit,
  )
endforeach
test(
  'older tensor cores on cuda',
  run_programs,
  args: ['target=host-cuda', contractions],
  env: {'WEFT_CUDA_TENSOR_CORES': '80'},
  kwargs: kit,
)
foreach name : has_python_package ? ['torch', 'jax'] : []
  test(
    name + ' callers on cuda',
    python,
    args: [files('../integration/@0@_test.py'.format(name)), 'cuda'],
    depends: [weft, python_package],
    env: integration_env,
    kwargs: kit,
  )
endforeach
