harness = static_library('runtime_harness', 'harness.c', 'chain.c', dependencies: runtime_native)
runtime_test = declare_dependency(link_with: harness, dependencies: runtime_native)
tap = {'protocol': 'tap', 'suite': 'runtime', 'timeout': 300}

foreach name : ['checks', 'overlap', 'threads']
  test(name, executable(name + '_test', name + '_test.c', dependencies: runtime_test), kwargs: tap)
endforeach
test(
  'memory',
  executable(
    'memory_test',
    'memory_test.c',
    dependencies: runtime_test,
    link_args: '-Wl,--wrap=weft_nanoseconds,--wrap=fopen,--wrap=fopen64,--wrap=sched_getaffinity,--defsym=__wrap_fopen64=__wrap_fopen',
  ),
  kwargs: tap,
)

# Only its soname is the driver's, so that nothing finds it until a test has opened it by path.
stand_in = shared_module(
  'stand_in_cuda',
  'stand_in_cuda.c',
  include_directories: root,
  dependencies: threads,
  link_args: '-Wl,-soname,libcuda.so.1',
)
stand_in_with_maps = shared_module(
  'stand_in_cuda_with_maps',
  'stand_in_cuda.c',
  c_args: '-DHAS_TENSOR_MAPS',
  include_directories: root,
  dependencies: threads,
  link_args: '-Wl,-soname,libcuda.so.1',
)
test(
  'tensor cores on a stand-in',
  python,
  args: [files('tensor_cores_test.py'), weft, stand_in_with_maps, stand_in],
  env: python_env,
  kwargs: tap,
)
with_stand_in = tap + {'env': {'CUDA_STAND_IN': stand_in.full_path()}, 'depends': stand_in}
cuda_test = executable('cuda_test', 'cuda_test.c', dependencies: runtime_test)
test('cuda on a stand-in', cuda_test, kwargs: with_stand_in)
test('cuda on a GPU', cuda_test, kwargs: tap)
test(
  'cuda faults',
  executable(
    'cuda_faults_test',
    'cuda_faults_test.c',
    dependencies: runtime_test,
    link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=weft_aligned_take',
  ),
  kwargs: with_stand_in,
)
benchmark('cuda launches', executable('cuda_bench', 'cuda_bench.c', dependencies: runtime_test))

# For the tests that include compiled.h. The kit takes them to other processors.
any_processor = host_machine.cpu_family() == 'aarch64' ? 'target=arm-64-linux' : 'target=x86-64-linux'
compiled_targets = {
  'cpu': 'target=host-user_context-no_runtime',
  'cuda': any_processor + '-cuda-user_context-no_runtime',
  'vulkan': any_processor + '-vulkan-user_context-no_runtime',
}
compile_object = ['-e', 'object', '-o', '@OUTDIR@', '--validate']
validated = find_program('../vulkan/validated.py')
callers = {
  'reports': ['reports.weft', ['formats', 'points', 'blocks', 'sums', 'required', 'choosy', 'lookup']],
  'repeat': ['../../examples/recipes/poisson.weft', ['poisson']],
}
vulkan_callers = {}
foreach api, target : compiled_targets
  foreach caller, source : callers
    pipelines = []
    foreach name : source[1]
      pipelines += custom_target(
        input: source[0],
        output: '@0@_@1@.o'.format(name, api),
        command: [weft, '@INPUT@', '-g', name, '-n', name + '_' + api, compile_object, target],
      )
    endforeach
    program = executable(
      caller + '_' + api,
      [caller + '_test.c', pipelines],
      c_args: '-DAPI="@0@"'.format(api),
      dependencies: runtime_test,
    )
    if api == 'vulkan'
      vulkan_callers += {caller: program}
      test(caller + ' on vulkan', validated, args: program, kwargs: tap)
    else
      test(caller + ' on ' + api, program, kwargs: tap)
    endif
    if api == 'cuda'
      test(caller + ' on a stand-in', program, kwargs: with_stand_in)
    endif
  endforeach
endforeach

toolkit = ['-isystem', '/usr/local/cuda/include']
if cc.has_header_symbol('cuda.h', 'cuStreamGetId', args: toolkit)
  test(
    'cuda declarations',
    executable('cuda_header_test', 'cuda_header_test.c', include_directories: root, c_args: toolkit),
    suite: 'runtime',
  )
endif

# The runtime's sources again, instrumented, so that its own atomics and locks are checked.
tsan = ['-fsanitize=thread', '-g']
if sanitizers == 'none' and cc.links('int main(void) { return 0; }', args: tsan, name: 'ThreadSanitizer')
  instrumented = static_library(
    'runtime_tsan',
    'harness.c',
    'chain.c',
    runtime_parts['core'] + runtime_parts['gpu'] + runtime_parts['cuda'],
    os_parts['linux']['os'] + os_libraries,
    c_args: tsan,
    include_directories: root,
  )
  sanitized = {'c_args': tsan, 'link_args': tsan, 'link_with': instrumented, 'dependencies': runtime_native}
  # gcc 12's ThreadSanitizer cannot start under the address randomisation of newer kernels.
  fixed_layout = find_program('setarch')
  test(
    'threads under ThreadSanitizer',
    fixed_layout,
    args: ['-R', executable('threads_tsan', 'threads_test.c', kwargs: sanitized)],
    kwargs: tap,
  )
  test(
    'cuda under ThreadSanitizer',
    fixed_layout,
    args: ['-R', executable('cuda_tsan', 'cuda_test.c', kwargs: sanitized), 'sixteen_threads_call_at_once'],
    kwargs: with_stand_in,
  )
endif

test(
  'programs around pipelines',
  python,
  args: [files('programs_test.py'), weft],
  env: python_env,
  kwargs: tap,
)
