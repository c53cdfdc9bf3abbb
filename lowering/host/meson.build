lowering_sources += files('calls.c', 'entry.c', 'outline.c', 'profile.c')
