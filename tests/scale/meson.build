# The sanitizers' own memory would be counted.
if sanitizers == 'none'
  scale = {'env': integration_env, 'protocol': 'tap', 'suite': 'scale', 'timeout': 600}
  test('growth', python, args: [files('growth_test.py'), weft], kwargs: scale)
  foreach target : has_python_package ? ['host', 'host-cuda'] : []
    test(
      'large buffers on ' + target,
      python,
      args: [files('large_buffers_test.py'), target],
      depends: [weft, python_package],
      kwargs: scale,
    )
  endforeach
endif
