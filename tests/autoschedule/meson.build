examples = meson.project_source_root() / 'examples'
test('tune-bench', executable('bench_test', 'bench_test.c', dependencies: compiler))
test('autoschedule-commands', python, args: [files('commands.py'), weft, examples], timeout: 400)

# Fixed counts, so that every machine meets the same pipelines.
cases = {'host': '20', 'cuda': '3', 'vulkan': '3'}
foreach name, target : {'host': 'host', 'cuda': 'host-cuda', 'vulkan': 'host-vulkan'}
  # A software Vulkan driver takes minutes to compile all their kernels.
  more = name == 'vulkan' ? examples / 'more/softmax.weft' : examples / 'more'
  test(
    'autoschedule-' + name,
    run_programs,
    args: ['target=' + target, meson.current_source_dir() / 'programs', more],
    protocol: 'tap',
    timeout: 900,
  )
  test(
    'autoschedule-fuzz-' + name,
    fuzz,
    args: ['target=' + target, '--auto', '--quick', '--cases', cases[name], '--failures', '1'],
    workdir: meson.current_build_dir(),
    timeout: 400,
  )
endforeach
test(
  'autoschedule-apps',
  run_programs,
  args: ['--auto', examples / 'apps'],
  protocol: 'tap',
  timeout: 900,
)
