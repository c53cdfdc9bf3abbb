z3 = dependency('z3', required: false)
if z3.found()
  sources = files('intervals.c', 'main.c', 'rules.c', 'smt.c', 'terms.c')
  proofs = executable('proofs', sources, dependencies: [ir, z3])
  foreach part : ['rules', 'intervals']
    test('proofs-' + part, proofs, args: part, protocol: 'tap', timeout: 300)
  endforeach
else
  test('proofs', find_program('echo'), args: '1..0 # SKIP needs libz3-dev', protocol: 'tap')
endif
