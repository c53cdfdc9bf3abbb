cli_sources = files('compile.c', 'doctor.c', 'main.c')
