program_support = declare_dependency(
  link_with: static_library(
    'program_support',
    'runner/batch.c',
    'runner/program.c',
    c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    dependencies: compiler,
  ),
  dependencies: compiler,
)
run_programs = executable('run_programs', 'runner/main.c', dependencies: program_support)
under_qemu = find_program('runner/arm.sh')

# The runner looks through the folders itself, so a new program needs no line here.
examples = meson.project_source_root() / 'examples'
small_program_folders = [meson.current_source_dir(), examples / 'recipes']
program_folders = small_program_folders + [examples / 'apps']
# `./dev platforms` has all the programs for SSE2, on musl.
foreach name, words : {
  'host': 'target=host',
  'sse2': ['--every', '2', 'target=x86-64-linux'],
  'cuda': 'target=host-cuda',
}
  test(
    'programs-' + name,
    run_programs,
    args: [words, program_folders],
    env: {'WEFT_STREAM_MB': '0'},
    protocol: 'tap',
    timeout: 900,
  )
endforeach
test(
  'programs-arm',
  under_qemu,
  args: [run_programs, 'target=arm-64-linux', program_folders],
  protocol: 'tap',
  timeout: 900,
)
# Each of these has micro-kernels of its own for `contract`.
contractions = meson.current_source_dir() / 'contractions'
test(
  'contractions-avx2',
  run_programs,
  args: ['target=x86-64-linux-avx2', contractions],
  protocol: 'tap',
  timeout: 900,
)
foreach name, features : {'dots': 'arm_dot_prod', 'matrices': 'arm_bf16-arm_i8mm'}
  test(
    'contractions-arm-' + name,
    under_qemu,
    args: [run_programs, '--with', '[iu]8|bf16', 'target=arm-64-linux-' + features, contractions],
    protocol: 'tap',
    timeout: 900,
  )
endforeach
test('check-command', find_program('runner/command.sh'), args: [weft, meson.current_source_dir()])
test(
  'programs-auto',
  run_programs,
  args: ['--auto', meson.current_source_dir()],
  protocol: 'tap',
  timeout: 900,
)
