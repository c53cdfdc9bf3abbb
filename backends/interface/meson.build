backend_sources += files('c_header.c', 'signature.c')
