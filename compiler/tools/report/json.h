// Writes JSON that may stand inside an HTML <script> element, whatever its strings hold.
#ifndef WEFT_COMPILER_TOOLS_REPORT_JSON_H
#define WEFT_COMPILER_TOOLS_REPORT_JSON_H

#include "ir/support/text.h"

#include <stdbool.h>

// `key` is null in a list. Commas are added as needed.
void json_open(Text *out, const char *key, char bracket);
void json_close(Text *out, char bracket);
void json_bytes(Text *out, const char *key, const char *bytes, size_t length);
// A null string, and a number that is not finite, are written as null.
void json_string(Text *out, const char *key, const char *text);
void json_number(Text *out, const char *key, double value);
void json_bool(Text *out, const char *key, bool value);

#endif
