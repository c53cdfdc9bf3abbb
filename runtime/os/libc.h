// The part of standard C that the runtime calls. It is declared here, so that building for another
// system needs none of that system's headers.
#ifndef WEFT_RUNTIME_OS_LIBC_H
#define WEFT_RUNTIME_OS_LIBC_H

#include <stdarg.h>
#include <stddef.h>

#if defined(_WIN32) || defined(__APPLE__)
#define WEFT_LENGTH_64 "ll"
#else
#define WEFT_LENGTH_64 "l"
#endif
#define PRId64 WEFT_LENGTH_64 "d"
#define PRIu64 WEFT_LENGTH_64 "u"
#define PRIx64 WEFT_LENGTH_64 "x"

// Microsoft's C library has no symbols for the first two, and MinGW's may format and round
// otherwise. So windows.c has these four.
#ifdef _WIN32
#define snprintf weft_snprintf
#define vsnprintf weft_vsnprintf
#define strtod weft_strtod
#define strtof weft_strtof
#endif
__attribute__((format(printf, 3, 4))) int snprintf(char *text, size_t size, const char *format,
                                                   ...);
int vsnprintf(char *text, size_t size, const char *format, va_list arguments);
double strtod(const char *text, char **end);
float strtof(const char *text, char **end);

long long strtoll(const char *text, char **end, int base);
long long llabs(long long value);
char *getenv(const char *name);

void *malloc(size_t bytes);
void *calloc(size_t count, size_t each);
void *realloc(void *block, size_t bytes);
void free(void *block);

void *memcpy(void *target, const void *source, size_t bytes);
void *memmove(void *target, const void *source, size_t bytes);
void *memset(void *target, int value, size_t bytes);
int memcmp(const void *a, const void *b, size_t bytes);

size_t strlen(const char *text);
int strcmp(const char *a, const char *b);
int strncmp(const char *a, const char *b, size_t most);
char *strchr(const char *text, int wanted);
char *strrchr(const char *text, int wanted);
char *strstr(const char *text, const char *wanted);
size_t strspn(const char *text, const char *set);
size_t strcspn(const char *text, const char *set);

#endif
