compiler_sources += files('autoschedule.c')
