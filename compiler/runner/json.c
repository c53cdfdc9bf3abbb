// Writes JSON. `<` is escaped too, so that no string can end an HTML element or open a comment.
#include "compiler/runner/json.h"

#include <math.h>
#include <string.h>

// Not at the start of a list, an object, a line or a <script> element.
static bool follows_value(const Text *out) {
  return out->length && !strchr("[{>\n ", out->bytes[out->length - 1]);
}

// The length of the well-formed UTF-8 sequence of several bytes that starts here, or 0.
static size_t sequence_length(const unsigned char *c, size_t available) {
  size_t length = *c < 0xc2 ? 0 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : *c < 0xf5 ? 4 : 0;
  int least = *c == 0xe0 ? 0xa0 : *c == 0xf0 ? 0x90 : 0x80;
  int most = *c == 0xed ? 0x9f : *c == 0xf4 ? 0x8f : 0xbf;
  for (size_t i = 1; i < length; i++, least = 0x80, most = 0xbf)
    if (i == available || c[i] < least || c[i] > most) return 0;
  return length;
}

static void add_quoted(Text *out, const char *bytes, size_t length) {
  text_add(out, "\"");
  size_t written = 0;
  for (size_t i = 0, plain; i < length; i += plain ? plain : 1) {
    const unsigned char *c = (const unsigned char *)bytes + i;
    plain = *c >= 0x80 ? sequence_length(c, length - i)
                       : *c >= ' ' && *c != '"' && *c != '\\' && *c != '<';
    if (plain) continue;
    text_append(out, bytes + written, i - written);
    if (*c == '\n')
      text_add(out, "\\n");
    else
      text_format(out, "\\u%04x", *c < 0x80 ? *c : 0xfffd);
    written = i + 1;
  }
  text_append(out, bytes + written, length - written);
  text_add(out, "\"");
}

static void start_value(Text *out, const char *key) {
  if (follows_value(out)) text_add(out, ", ");
  if (!key) return;
  add_quoted(out, key, strlen(key));
  text_add(out, ": ");
}

void json_open(Text *out, const char *key, char bracket) {
  start_value(out, key);
  text_append(out, &bracket, 1);
}

void json_close(Text *out, char bracket) { text_append(out, &bracket, 1); }

void json_line(Text *out, int indent) {
  text_format(out, "%s\n%*s", follows_value(out) ? "," : "", indent, "");
}

void json_bytes(Text *out, const char *key, const char *bytes, size_t length) {
  start_value(out, key);
  add_quoted(out, bytes, length);
}

void json_literal(Text *out, const char *key, const char *literal) {
  start_value(out, key);
  text_add(out, literal);
}

void json_string(Text *out, const char *key, const char *text) {
  if (text)
    json_bytes(out, key, text, strlen(text));
  else
    json_literal(out, key, "null");
}

void json_number(Text *out, const char *key, double value) {
  json_literal(out, key, isfinite(value) ? "" : "null");
  if (isfinite(value)) text_format(out, "%.12g", value);
}

void json_bool(Text *out, const char *key, bool value) {
  json_literal(out, key, value ? "true" : "false");
}
