rig_dependencies = [backends, runtime_native, evaluator]
rig = static_library('rig', 'rig.c', dependencies: rig_dependencies)

vulkan_tests = {
  'programs-vulkan': [run_programs, 'target=host-vulkan', program_folders],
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

validated = find_program('validated.py')
foreach name, command : vulkan_tests
  test(name, validated, args: command, protocol: 'tap', suite: 'vulkan', timeout: 900)
endforeach
