lowering_sources += files('entry.c', 'outline.c', 'profile.c')
