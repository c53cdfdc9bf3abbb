ir_sources += files('device.c', 'host.c', 'target.c')
