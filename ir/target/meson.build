ir_sources += files('device.c', 'host.c', 'platform.c', 'target.c')
