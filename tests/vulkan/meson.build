rig_dependencies = [lowering, backends, runtime_native, evaluator]
rig = static_library('rig', 'rig.c', dependencies: rig_dependencies)

vulkan_tests = {
  'programs-vulkan': [run_programs, 'target=host-vulkan', small_program_folders],
  'vulkan-pipelines': [
    executable('pipelines_test', 'pipelines_test.c', dependencies: compiler),
    meson.project_source_root() / 'tests/programs/*/*.weft',
    'MODULES',
  ],
}
foreach name : ['operations', 'memory', 'adapter']
  program = executable(
    name + '_test',
    name + '_test.c',
    link_with: rig,
    dependencies: rig_dependencies,
  )
  vulkan_tests += {'vulkan-' + name: [program, 'MODULES']}
endforeach

# Programs that call Vulkan themselves, around a compiled pipeline.
fans = []
fan_target = compiled_targets['vulkan']
foreach name, words : {'fan': fan_target, 'checked_fan': [fan_target + '-profile', 'checked=true']}
  fans += custom_target(
    input: 'fan.weft',
    output: name + '.o',
    command: [weft, '@INPUT@', '-f', name, '-e', 'object', '-o', '@OUTDIR@', words],
  )
endforeach
caller = {'dependencies': [runtime_test, cc.find_library('vulkan')]}
foreach name : ['wrap', 'hook']
  program = executable(name + '_test', name + '_test.c', 'caller.c', fans, kwargs: caller)
  vulkan_tests += {'vulkan-' + name: [program]}
endforeach
sums = []
foreach name : ['tally', 'total', 'running', 'whole', 'byte_product']
  sums += custom_target(
    input: name + '.weft',
    output: name + '.o',
    command: [weft, '@INPUT@', '-e', 'object', '-o', '@OUTDIR@', fan_target],
  )
endforeach
program = executable(
  'faults_test',
  ['faults_test.c', 'caller.c', 'shim.c', fans, sums],
  link_args: '-Wl,--wrap=dlsym,--wrap=malloc,--wrap=calloc,--wrap=realloc',
  kwargs: caller,
)
vulkan_tests += {'vulkan-faults': [program]}
program = executable(
  'matrices_test',
  ['matrices_test.c', 'caller.c', 'shim.c', fans, sums],
  link_args: '-Wl,--wrap=dlsym',
  kwargs: caller,
)
vulkan_tests += {'vulkan-matrices': [program]}

foreach name, command : vulkan_tests
  # The longest test of all starts first, so that it does not run alone at the end.
  first = name == 'programs-vulkan' ? 1 : 0
  test(name, validated, args: command, protocol: 'tap', suite: 'vulkan', timeout: 900, priority: first)
endforeach
# Lavapipe takes minutes to compile their kernels.
test(
  'apps-vulkan',
  validated,
  args: [run_programs, 'target=host-vulkan', examples / 'apps'],
  protocol: 'tap',
  suite: 'platforms',
  timeout: 900,
)

# The same programs on devices that layer.c makes lesser. Each row has the words for one, and a command.
lesser_device = shared_module('weft_lesser_device', 'layer.c')
configure_file(input: 'layer.json', output: 'layer.json', configuration: {})
least = '1.1 small portable'
baseline_test = executable('baseline_test', 'baseline_test.c', link_with: rig, dependencies: rig_dependencies)
lesser_programs = [run_programs, '--lesser', 'target=host-vulkan']
lesser_tests = {
  'vulkan': {
    'limits': [least, [baseline_test, 'MODULES']],
    'operations': [least, vulkan_tests['vulkan-operations']],
    'memory': [least, vulkan_tests['vulkan-memory']],
    'adapter': [least, vulkan_tests['vulkan-adapter']],
    'wrap': ['1.1 small', vulkan_tests['vulkan-wrap']],
    'reports': [least, [vulkan_callers['reports']]],
    'sample': [least, [lesser_programs, '--every', '23', program_folders]],
    'portable': ['portable', [run_programs, '--with', '[.]reduce[(]', '--every', '4', 'target=host-vulkan', program_folders]],
    'mixed-sample': ['small no_narrow no_timeline', [lesser_programs, '--every', '67', program_folders]],
  },
  'platforms': {
    'programs': [least, [lesser_programs, program_folders]],
    'auto': [least, [lesser_programs, '--auto', '--every', '3', program_folders]],
    'mixed': ['small no_narrow no_timeline', [lesser_programs, '--every', '5', program_folders]],
    'no-int64': ['no_int64 subgroup=64', [lesser_programs, '--every', '7', program_folders]],
    'repeat': [least, [vulkan_callers['repeat']]],
  },
}
foreach suite, rows : lesser_tests
  foreach name, row : rows
    test(
      'baseline-' + name,
      validated,
      args: row[1],
      env: {
        'WEFT_TEST_DEVICE': row[0],
        'VK_ADD_LAYER_PATH': meson.current_build_dir(),
        # Subgroups of 4, where lavapipe's usually have 8.
        'LP_NATIVE_VECTOR_WIDTH': name.contains('sample') ? '128' : '256',
      },
      depends: lesser_device,
      protocol: 'tap',
      suite: suite,
      timeout: 3000,
    )
  endforeach
endforeach
