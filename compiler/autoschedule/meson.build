autoschedule_sources = files('autoschedule.c')
compiler_sources += autoschedule_sources
