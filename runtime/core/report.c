// Errors and printing. Both go through hooks, and neither ever ends the program.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

#include <stdarg.h>
#include <stdatomic.h>

static _Atomic halide_error_handler_t error_handler = halide_default_error;
static _Atomic halide_print_t print_handler = halide_default_print;

WEFT_PUBLIC void halide_default_print(void *user_context, const char *text) {
  (void)user_context;
  weft_write_error(text);
}

WEFT_PUBLIC void halide_default_error(void *user_context, const char *message) {
  size_t length = strlen(message);
  bool has_newline = length && message[length - 1] == '\n';
  weft_say(user_context, "Error: %s%s", message, has_newline ? "" : "\n");
}

WEFT_PUBLIC void WEFT_HOOK(halide_print)(void *user_context, const char *text) {
  print_handler(user_context, text);
}

WEFT_PUBLIC void WEFT_HOOK(halide_error)(void *user_context, const char *message) {
  error_handler(user_context, message);
}

WEFT_PUBLIC halide_print_t halide_set_custom_print(halide_print_t handler) {
  return atomic_exchange(&print_handler, handler ? handler : halide_default_print);
}

WEFT_PUBLIC halide_error_handler_t halide_set_error_handler(halide_error_handler_t handler) {
  return atomic_exchange(&error_handler, handler ? handler : halide_default_error);
}

WEFT_INTERNAL int weft_report(void *user_context, int code, const char *format, ...) {
  char message[WEFT_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  halide_error(user_context, message);
  return code;
}

WEFT_INTERNAL void weft_say(void *user_context, const char *format, ...) {
  char text[WEFT_MESSAGE_BYTES + 16]; // Room for a whole message and "Error: ".
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  halide_print(user_context, text);
}

WEFT_INTERNAL void weft_append(char *text, size_t size, const char *format, ...) {
  size_t length = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text + length, size - length, format, arguments);
  va_end(arguments);
}

WEFT_PUBLIC int weft_fail(void *user_context, const struct halide_filter_metadata_t *metadata,
                          int32_t code, const char *message) {
  return weft_report(user_context, code, "%s: %s", metadata->name, message);
}
