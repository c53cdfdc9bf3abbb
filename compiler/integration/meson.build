# What other projects use to find and drive Weft: installed, as a subproject, or from Python.
subdir('python')

meson.override_find_program('weft', weft)
subdir('meson')
if not standalone
  subdir_done()
endif

# Nothing here depends on the architecture, so it goes in share/, where cross builds find it too.
# Paths are relative to that folder, so that the tree can be moved.
share = get_option('datadir')
to_prefix = []
foreach part : share.split('/')
  to_prefix += '..'
endforeach
paths = {'VERSION': meson.project_version()}
foreach name : ['bindir', 'includedir']
  folder = share.startswith('/') ? get_option('prefix') / get_option(name) : get_option(name)
  paths += {name.to_upper(): '/'.join(to_prefix) / folder}
  paths += {'PC_' + name.to_upper(): '${pcfiledir}/..' / paths[name.to_upper()]}
endforeach

install_headers(runtime_header)
configure_file(input: 'weft.pc.in', output: 'weft.pc', configuration: paths, install_dir: share / 'pkgconfig')
foreach name : ['WeftConfig.cmake', 'WeftConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: paths,
    install_dir: share / 'cmake/Weft',
  )
endforeach
install_data('WeftLibrary.cmake', install_dir: share / 'cmake/Weft')
install_data('completion.bash', rename: 'weft', install_dir: share / 'bash-completion/completions')
if meson.can_run_host_binaries()
  manual = custom_target(
    output: 'weft.1',
    command: [python, files('manual.py'), weft],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
