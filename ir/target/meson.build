ir_sources += files('host.c', 'target.c')
