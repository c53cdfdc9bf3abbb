foreach name : ['listings', 'page', 'warnings']
  test(
    name,
    python,
    args: [files(name + '_test.py'), weft],
    env: python_env,
    protocol: 'tap',
    suite: 'report',
    timeout: 300,
  )
endforeach
