foreach name : ['listings', 'page', 'warnings']
  test(
    name,
    find_program('python3'),
    args: ['-B', files(name + '_test.py'), weft],
    protocol: 'tap',
    suite: 'report',
    timeout: 300,
  )
endforeach
