# The build folder gets a whole package too, for the tests to import.
python_files = [
  '__init__.py',
  '_arrays.py',
  '_compile.py',
  '_dask.py',
  '_elf.py',
  '_errors.py',
  '_gradients.py',
  '_jax.py',
  '_library.py',
  '_native.pyi',
  '_operator.py',
  '_pipeline.py',
  '_torch.py',
  '_torch_calls.py',
  '_torch_sizes.py',
  'py.typed',
]
python_package = []
foreach name : python_files
  python_package += import('fs').copyfile(name)
endforeach

python_package += shared_module(
  '_native',
  python_c_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  c_args: [python_headers, version_define],
  include_directories: root,
  dependencies: [llvm_jit, threads, cc.find_library('dl')],
  gnu_symbol_visibility: 'hidden',
  install: get_option('wheel'),
  install_dir: get_option('wheel') ? python.get_install_dir(subdir: 'weft') : '',
)
if get_option('wheel')
  python.install_sources(python_files, subdir: 'weft')
endif
