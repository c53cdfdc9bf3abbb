cli_sources = files('compile.c', 'main.c')
