// Reads the runner's command line: flags, and a number, a file or a size for each argument.
#include "compiler/runner/internal.h"
#include "ir/support/spelling.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SECONDS = 86400 };

const char runner_help[] =
    "  SCALAR=NUMBER       a scalar's value (default: the one after its = or ~)\n"
    "  INPUT=FILE          a PNG, JPEG or .npy to read\n"
    "  INPUT=640x480       noise of that size (the default in bench, at the ~ size)\n"
    "  OUTPUT=FILE         a .png, .jpg or .npy to write (default: print its values or their "
    "range)\n"
    "  OUTPUT=640x480@2,2  its size, and perhaps its origin (default: worked out from the inputs)\n"
    "  INOUT=FILE          what a buffer that is updated in place holds at first\n"
    "  INOUT.out=FILE      where to write it afterwards\n"
    "  --json              print the results as JSON\n"
    "  --seconds S         how long bench measures for (default: 1)\n";

#define misuse(r, ...) runner_fail(r, RUNNER_MISUSED, __VA_ARGS__)

static void make_slots(Runner *r) {
  const struct halide_filter_metadata_t *metadata = r->job->metadata;
  r->harness = harness_create(&r->arena, metadata, r->job->call);
  vec_each (a, r->harness.args) {
    if (a->declared->dimensions > ARRAY_DIMENSIONS)
      runner_fail(r, RUNNER_FAILED, "%s has more than 8 dimensions", a->declared->name);
    vec_push(&r->arena, &r->slots, {a, a->declared});
  }
}

static bool parse_number(Element type, const char *text, uint64_t *bits) {
  if (type.bits == 1 && (!strcmp(text, "true") || !strcmp(text, "false")))
    return element_bits(type, *text == 't', bits);
  if (type.code == halide_type_handle && !strcmp(text, "null")) text = "0";
  char *end;
  errno = 0;
  Number value = strtold(text, &end);
  if (end == text || (*end && strcmp(end, "f")) || (errno && value != 0)) return false;
  if (!element_bits(type, value, bits)) return false;
  // Rounding twice could miss the nearest.
  if (element_equal(type, ELEMENT(float, 32))) value = strtof(text, NULL);
  if (element_equal(type, ELEMENT(float, 64))) value = strtod(text, NULL);
  return element_bits(type, value, bits);
}

static void read_scalar(Runner *r, Slot *s, const char *text) {
  Element type = s->declared->type;
  s->has_value = parse_number(type, text, &s->arg->scalar.u.u64);
  if (s->has_value) return;
  misuse(r, "%s takes %s, not `%s`", runner_declaration(r, s),
         type.bits == 1                    ? "true or false"
         : type.code == halide_type_handle ? "null or an address"
         : element_is_float(type)          ? "a number that fits, such as 1.5"
                                           : "a whole number that fits",
         text);
}

static bool is_size(const char *text) {
  return isdigit((unsigned char)*text) && !text[strspn(text, "0123456789x@,-")];
}

static void read_size(Runner *r, Slot *s, const char *text) {
  Array size;
  if (!array_read_shape(text, &size))
    misuse(r, "`%s` is not a size, such as 640x480 or 640x480@-2,-2; a file of that name is ./%s",
           text, text);
  if (size.dimensions > s->declared->dimensions)
    misuse(r, "the size %s has too many dimensions for %s", text, runner_declaration(r, s));
  HarnessArg *a = s->arg->leader;
  for (int d = 0; d < ARRAY_DIMENSIONS; d++)
    a->dim[d] = (halide_dimension_t){size.min[d], size.extent[d]};
  a->given_extents = size.dimensions;
  a->given_mins = strchr(text, '@') ? size.dimensions : 0;
}

static bool is_element_of(const Slot *s, const char *tuple) {
  size_t length = strlen(tuple);
  return !strncmp(s->declared->name, tuple, length) && s->declared->name[length] == '.';
}

static bool names_result(const Slot *s, const char *name) {
  size_t length = strlen(s->declared->name);
  return arg_is_in_place(s->arg) && !strncmp(s->declared->name, name, length) &&
         !strcmp(name + length, ".out");
}

static Slot *find_slot(Runner *r, const char *name, const char *value) {
  Spelling spelling = {name};
  Text known = {&r->arena};
  vec_each (s, r->slots) {
    if (slot_is_context(s)) continue;
    if (names_result(s, name)) return s;
    if (!strcmp(s->declared->name, name) || (is_element_of(s, name) && is_size(value))) return s;
    if (is_element_of(s, name))
      misuse(r, "%s is a tuple, and each element goes to a file of its own, as in %s=%s", name,
             s->declared->name, value);
    spelling_offer(&spelling, s->declared->name);
    text_format(&known, "\n  %s", runner_declaration(r, s));
  }
  for (int i = 0; i < r->job->other_name_count; i++)
    spelling_offer(&spelling, r->job->other_names[i]);
  misuse(r, "%s has no argument '%s'%s%s", r->job->metadata->name, name,
         spelling_hint(&r->arena, &spelling), text_string(&known));
}

static void read_setting(Runner *r, const char *word) {
  const char *equals = strchr(word, '=');
  if (!equals) misuse(r, "`%s` needs an argument's name before it, as in NAME=%s", word, word);
  const char *value = equals + 1;
  const char *name = arena_string(&r->arena, word, (size_t)(equals - word));
  Slot *s = find_slot(r, name, value);
  if (!*value) misuse(r, "%s needs a value", word);
  if (!slot_is_buffer(s))
    read_scalar(r, s, value);
  else if (is_size(value) && !names_result(s, name))
    read_size(r, s, value);
  else if (slot_is_read(s) && !names_result(s, name))
    s->source = value;
  else
    s->destination = value;
  if (s->source && s->arg->given_extents)
    misuse(r, "give the input %s a file or a size, not both", s->declared->name);
}

static void read_seconds(Runner *r, const char *text) {
  char *end;
  r->seconds = strtod(text, &end);
  if (!r->job->bench) misuse(r, "--seconds is for bench");
  if (end == text || *end || !(r->seconds >= 0 && r->seconds <= MOST_SECONDS))
    misuse(r, "--seconds takes a number from 0 to %d, not `%s`", MOST_SECONDS, text);
}

static void supply_defaults(Runner *r) {
  Text missing = {&r->arena};
  vec_each (s, r->slots) {
    const struct halide_filter_argument_t *declared = s->declared;
    bool lacks = slot_is_read(s) && !r->job->bench && !s->source && !s->arg->given_extents;
    if (!slot_is_buffer(s) && !s->has_value && declared->type.code != halide_type_handle) {
      const void *first = r->job->bench ? declared->scalar_estimate : declared->scalar_def;
      const void *second = r->job->bench ? declared->scalar_def : declared->scalar_estimate;
      const void *usual = first ? first : second;
      if (usual) memcpy(&s->arg->scalar, usual, (size_t)element_bytes(declared->type));
      lacks = !usual;
    }
    if (lacks)
      text_format(&missing, "\n  %s=%s for %s", declared->name, slot_is_read(s) ? "FILE" : "NUMBER",
                  runner_declaration(r, s));
  }
  if (missing.length) misuse(r, "%s also needs%s", r->job->metadata->name, text_string(&missing));
}

void runner_read_words(Runner *r) {
  make_slots(r);
  r->seconds = 1;
  for (int i = 0; i < r->job->word_count; i++) {
    const char *word = r->job->words[i];
    if (!strcmp(word, "--json"))
      r->json = true;
    else if (!strcmp(word, "--seconds"))
      read_seconds(r, ++i < r->job->word_count ? r->job->words[i] : "");
    else if (!strncmp(word, "--seconds=", strlen("--seconds=")))
      read_seconds(r, strchr(word, '=') + 1);
    else if (*word == '-')
      misuse(r, "unknown flag %s", word);
    else
      read_setting(r, word);
  }
  supply_defaults(r);
}
