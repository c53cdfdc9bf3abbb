validated = find_program('validated.py')
rig_dependencies = [backends, runtime_native, evaluator]
rig = static_library('rig', 'rig.c', dependencies: rig_dependencies)

foreach name : ['operations', 'memory', 'adapter']
  program = executable(
    name + '_test',
    name + '_test.c',
    link_with: rig,
    dependencies: rig_dependencies,
  )
  test('vulkan_' + name, validated, args: program, protocol: 'tap', suite: 'vulkan', timeout: 300)
endforeach

programs = meson.project_source_root() / 'tests/programs'
test(
  'vulkan_pipelines',
  validated,
  args: [
    executable('pipelines_test', 'pipelines_test.c', dependencies: compiler),
    programs / '*/*.weft',
  ],
  protocol: 'tap',
  suite: 'vulkan',
  timeout: 300,
)
