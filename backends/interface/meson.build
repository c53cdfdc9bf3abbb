backend_sources += files('c_header.c', 'mangle.c', 'signature.c')
