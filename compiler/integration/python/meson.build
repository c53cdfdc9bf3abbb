# Under pip, Meson is told which Python it is. Otherwise the package is built only for the tests,
# and without Meson's module for Python, which fails on versions that are newer than it is.
python = get_option('wheel') ? import('python').find_installation(pure: false) : find_program('python3')
python_facts = run_command(
  python,
  ['-c', 'import sys, sysconfig; print(sys.version_info >= (3, 11)); print(sysconfig.get_path("include"))'],
  check: true,
).stdout().split('\n')
python_headers = ['-isystem', python_facts[1]]
python_c_sources = files('arguments.c', 'call.c', 'link.c', 'module.c') + harness_core_sources
has_python_package = get_option('wheel') or (
  standalone
  and get_option('tests')
  and python_facts[0] == 'True'
  and cc.has_header('Python.h', args: python_headers)
)
if has_python_package
  subdir('weft')
endif
