backend_sources += files('c_header.c', 'mangle_itanium.c', 'mangle_microsoft.c', 'signature.c')
