# With Weft's share/pkgconfig in PKG_CONFIG_PATH:   make && build/main
WEFT ?= $(shell pkg-config --variable=weft weft)
TARGET ?= host

build/main: main.c build/brighten.a build/brighten.h
	$(CC) $(CFLAGS) -Ibuild main.c build/brighten.a -lpthread -ldl -o $@

build/%.a build/%.h: %.weft
	$(WEFT) $< -o build -n $* --depfile build/$*.d target=$(TARGET)

-include $(wildcard build/*.d)
