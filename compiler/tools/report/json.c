// JSON for the page. `<` is escaped too, so no string can end the element or open a comment.
#include "compiler/tools/report/json.h"

#include <math.h>
#include <string.h>

static void start_value(Text *out, const char *key) {
  if (out->length && !strchr("[{>", out->bytes[out->length - 1])) text_add(out, ",");
  if (key) text_format(out, "\"%s\":", key);
}

void json_open(Text *out, const char *key, char bracket) {
  start_value(out, key);
  text_append(out, &bracket, 1);
}

void json_close(Text *out, char bracket) { text_append(out, &bracket, 1); }

void json_bytes(Text *out, const char *key, const char *bytes, size_t length) {
  start_value(out, key);
  text_add(out, "\"");
  size_t written = 0;
  for (size_t i = 0; i < length; i++) {
    unsigned char c = (unsigned char)bytes[i];
    if (c >= ' ' && c != '"' && c != '\\' && c != '<') continue;
    text_append(out, bytes + written, i - written);
    if (c == '\n')
      text_add(out, "\\n");
    else
      text_format(out, "\\u%04x", c);
    written = i + 1;
  }
  text_append(out, bytes + written, length - written);
  text_add(out, "\"");
}

static void add_word(Text *out, const char *key, const char *word) {
  start_value(out, key);
  text_add(out, word);
}

void json_string(Text *out, const char *key, const char *text) {
  if (text)
    json_bytes(out, key, text, strlen(text));
  else
    add_word(out, key, "null");
}

void json_number(Text *out, const char *key, double value) {
  add_word(out, key, isfinite(value) ? "" : "null");
  if (isfinite(value)) text_format(out, "%.12g", value);
}

void json_bool(Text *out, const char *key, bool value) {
  add_word(out, key, value ? "true" : "false");
}
