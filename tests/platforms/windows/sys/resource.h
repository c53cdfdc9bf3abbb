// MinGW lacks this header. posix.h has what the tests use of it.
