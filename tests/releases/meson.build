foreach name, api : has_python_package ? {'releases': [], 'releases on cuda': 'cuda', 'releases on vulkan': 'vulkan'} : {}
  test(
    name,
    python,
    args: [files('releases_test.py'), meson.project_build_root(), api],
    depends: [weft, manual, python_package],
    kwargs: integration + {'suite': name == 'releases' ? 'integration' : 'kit'},
  )
endforeach
