// The lines that `print` writes, and errors that end in an index.
#include "runtime/core/internal.h"
#include "runtime/include/weft_report_abi.h"
#include "runtime/os/libc.h"

enum { NUMBER_BYTES = 32 };

// Writes as few digits as read back as the same value.
static void write_float(char *text, double value, bool is_single) {
  for (int digits = is_single ? 6 : 15; digits <= 17; digits++) {
    (void)snprintf(text, NUMBER_BYTES, "%.*g", digits,
                   __builtin_isnan(value) ? __builtin_nan("") : value);
    if (__builtin_isnan(value) || (is_single ? strtof(text, NULL) : strtod(text, NULL)) == value)
      return;
  }
}

static void write_value(char *text, int item, uint64_t bits) {
  float single = 0;
  double twice = 0;
  memcpy(&single, &(uint32_t){(uint32_t)bits}, sizeof single);
  memcpy(&twice, &bits, sizeof twice);
  switch (item) {
  case WEFT_ITEM_BOOL: (void)snprintf(text, NUMBER_BYTES, "%s", bits ? "true" : "false"); break;
  case WEFT_ITEM_SIGNED: (void)snprintf(text, NUMBER_BYTES, "%" PRId64, (int64_t)bits); break;
  case WEFT_ITEM_UNSIGNED: (void)snprintf(text, NUMBER_BYTES, "%" PRIu64, bits); break;
  case WEFT_ITEM_F32: write_float(text, single, true); break;
  case WEFT_ITEM_F64: write_float(text, twice, false); break;
  default: (void)snprintf(text, NUMBER_BYTES, "0x%" PRIx64, bits);
  }
}

// Writes what fits of the line, and returns the size that all of it needs.
static size_t write_line(char *line, size_t size, const char *format, const uint64_t *values) {
  size_t length = 0;
  while (*format != WEFT_ITEM_END) {
    char number[NUMBER_BYTES];
    int item = (unsigned char)*format++;
    const char *text = item == WEFT_ITEM_TEXT ? format : number;
    if (item == WEFT_ITEM_TEXT)
      format += strlen(text) + 1;
    else
      write_value(number, item, *values++);
    if (length < size)
      (void)snprintf(line + length, size - length, "%s%c", text,
                     *format == WEFT_ITEM_END ? '\n' : ' ');
    length += strlen(text) + 1;
  }
  return length + 1;
}

WEFT_PUBLIC void weft_print(void *user_context, const char *format, const uint64_t *values) {
  char line[1024] = "";
  size_t size = write_line(line, sizeof line, format, values);
  char *longer = size > sizeof line ? malloc(size) : NULL;
  if (longer) write_line(longer, size, format, values);
  if (size > sizeof line) line[sizeof line - 2] = '\n';
  halide_print(user_context, longer ? longer : line);
  free(longer);
}

WEFT_PUBLIC int weft_fail_at(void *user_context, const struct halide_filter_metadata_t *metadata,
                             int32_t code, const char *message, int64_t index) {
  return weft_report(user_context, code, "%s: %s %" PRId64, metadata->name, message, index);
}
