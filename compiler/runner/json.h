// Writes JSON. Whatever its strings hold, it is valid and may stand in an HTML <script> element.
#ifndef WEFT_COMPILER_RUNNER_JSON_H
#define WEFT_COMPILER_RUNNER_JSON_H

#include "ir/support/text.h"

#include <stdbool.h>

// `key` is null in a list. Commas are added as needed.
void json_open(Text *out, const char *key, char bracket);
void json_close(Text *out, char bracket);
// Puts the next value on a line of its own, indented by that many spaces.
void json_line(Text *out, int indent);

// A byte that is not UTF-8 becomes U+FFFD.
void json_bytes(Text *out, const char *key, const char *bytes, size_t length);
// A null string, and a number that is not finite, are written as null.
void json_string(Text *out, const char *key, const char *text);
void json_number(Text *out, const char *key, double value);
void json_bool(Text *out, const char *key, bool value);
// A value that is JSON already, such as a number with more digits than json_number gives.
void json_literal(Text *out, const char *key, const char *literal);

#endif
