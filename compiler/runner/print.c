// Describes arguments, results and times, for people and as JSON.
#include "compiler/runner/internal.h"
#include "compiler/runner/json.h"

#include <math.h>

enum { LISTED_VALUES = 64 };

typedef struct Summary {
  Number least, most, mean; // Of the values that are not NaN.
  int64_t nans;
} Summary;

static Summary summarise(const Array *array) {
  Summary s = {INFINITY, -INFINITY};
  for (Cursor c = cursor_start(array); c.left; cursor_step(&c)) {
    Number value = element_value(array->type, array_load(array, c.offset));
    if (isnan(value)) {
      s.nans++;
      continue;
    }
    if (value < s.least) s.least = value;
    if (value > s.most) s.most = value;
    s.mean += value;
  }
  s.mean /= array_count(array) - s.nans;
  return s;
}

static Number scalar_of(const Slot *s) {
  return element_value(s->declared->type, s->arg->scalar.u.u64);
}

const char *runner_declaration(Runner *r, const Slot *s) {
  Text text = {&r->arena};
  text_format(&text, "%s: %s", s->declared->name, element_name(&r->arena, s->declared->type));
  if (!slot_is_buffer(s)) return text_string(&text);
  text_add(&text, "[");
  for (int d = 0; d < s->declared->dimensions; d++) text_add(&text, d ? ", _" : "_");
  text_add(&text, "]");
  return text_string(&text);
}

static void add_heading(Runner *r, Text *text, const Slot *s) {
  Element type = s->declared->type;
  Array array = arg_array(s->arg);
  text_format(text, "%s: %s ", s->declared->name, element_name(&r->arena, type));
  text_add(text, slot_is_buffer(s) ? array_shape_text(&r->arena, &array)
                                   : element_text(&r->arena, type, scalar_of(s)));
}

void runner_list_arguments(Runner *r, Text *text) {
  vec_each (s, r->slots) {
    if (slot_is_context(s)) continue;
    text_add(text, "  ");
    add_heading(r, text, s);
    if (slot_is_read(s)) text_format(text, ", from %s", s->source ? s->source : "noise");
    text_add(text, "\n");
  }
}

static void add_values(Runner *r, Text *text, const Array *a) {
  for (Cursor c = cursor_start(a); c.left; cursor_step(&c)) {
    text_add(text, a->dimensions < 2 ? (c.at[0] ? " " : " = ") : c.at[0] ? " " : "\n  ");
    text_add(text,
             element_text(&r->arena, a->type, element_value(a->type, array_load(a, c.offset))));
  }
}

static void add_output(Runner *r, Text *text, const Slot *s) {
  const Array array = arg_array(s->arg), *a = &array;
  add_heading(r, text, s);
  if (s->destination) {
    text_format(text, ", in %s", s->destination);
  } else if (array_count(a) <= LISTED_VALUES) {
    add_values(r, text, a);
  } else {
    Summary summary = summarise(a);
    if (summary.nans < array_count(a))
      text_format(text, ", from %s to %s, mean %Lg",
                  element_text(&r->arena, a->type, summary.least),
                  element_text(&r->arena, a->type, summary.most), summary.mean);
    if (summary.nans) text_format(text, ", %lld NaN", (long long)summary.nans);
  }
  text_add(text, "\n");
}

typedef struct Rates {
  double elements, bytes; // A second: of the outputs, and of all buffers.
} Rates;

static Rates rates_of(const Runner *r) {
  Rates rates = {0};
  vec_each (a, r->harness.args) {
    Array array = arg_array(a);
    double rate = arg_is_buffer(a) ? (double)array_count(&array) / r->timing.median : 0;
    if (arg_is_output(a) && a->leader == a) rates.elements += rate;
    rates.bytes += rate * element_bytes(array.type) * (1 + arg_is_in_place(a));
  }
  return rates;
}

static double spread_of(const Timing *t) {
  return (t->upper_quartile - t->lower_quartile) / t->median;
}

const char *runner_quantity(Runner *r, double value, const char *unit) {
  static const char *const prefixes[] = {"n", "u", "m", "", "k", "M", "G", "T"};
  int i = 3;
  for (; value > 0 && value < 1 && i > 0; i--) value *= 1000;
  for (; value >= 1000 && i < COUNT_OF(prefixes) - 1; i++) value /= 1000;
  return arena_format(&r->arena, "%.*f %s%s", (value < 100) + (value < 10), value, prefixes[i],
                      unit);
}

static void add_timing(Runner *r, Text *text) {
  const Timing *t = &r->timing;
  Rates rates = rates_of(r);
  text_format(text, "%s for %s, with %d host threads\n", r->job->metadata->name,
              r->job->metadata->target, r->job->thread_count());
  runner_list_arguments(r, text);
  text_format(text, "median      %s a call\n", runner_quantity(r, t->median, "s"));
  text_format(text, "spread      %.1f%% between the quartiles; fastest %s, slowest %s\n",
              100 * spread_of(t), runner_quantity(r, t->fastest, "s"),
              runner_quantity(r, t->slowest, "s"));
  text_format(text, "throughput  %s of output, %s in and out\n",
              runner_quantity(r, rates.elements, "elements/s"),
              runner_quantity(r, rates.bytes, "B/s"));
  text_format(text, "samples     %d of %d call%s each, after a first call of %s\n", t->samples,
              t->calls_a_sample, t->calls_a_sample == 1 ? "" : "s",
              runner_quantity(r, r->first_call, "s"));
}

// With every digit of a 64-bit integer. JSON has no NaN or infinity.
static void json_element(Text *text, const char *key, Element type, Number value) {
  json_literal(text, key, isfinite(value) ? element_text(text->arena, type, value) : "null");
}

static void json_list(Text *text, const char *key, const int32_t *numbers, int count) {
  json_open(text, key, '[');
  for (int i = 0; i < count; i++) json_number(text, NULL, numbers[i]);
  json_close(text, ']');
}

static void json_contents(Text *text, const Array *a) {
  Summary summary = summarise(a);
  json_element(text, "minimum", a->type, summary.least);
  json_element(text, "maximum", a->type, summary.most);
  json_element(text, "mean", ELEMENT(float, 64), summary.mean);
  json_number(text, "nans", (double)summary.nans);
  if (array_count(a) > LISTED_VALUES) return;
  json_open(text, "values", '[');
  for (Cursor c = cursor_start(a); c.left; cursor_step(&c))
    json_element(text, NULL, a->type, element_value(a->type, array_load(a, c.offset)));
  json_close(text, ']');
}

static void json_argument(Runner *r, Text *text, const Slot *s) {
  Array array = arg_array(s->arg);
  json_open(text, s->declared->name, '{');
  const char *kind = slot_is_input(s) ? "input" : slot_is_output(s) ? "output" : "scalar";
  json_string(text, "kind", arg_is_in_place(s->arg) ? "inout" : kind);
  json_string(text, "type", element_name(&r->arena, array.type));
  if (slot_is_buffer(s)) {
    json_list(text, "min", array.min, array.dimensions);
    json_list(text, "extent", array.extent, array.dimensions);
  } else {
    json_element(text, "value", array.type, scalar_of(s));
  }
  if (s->source) json_string(text, "file", s->source);
  if (s->destination)
    json_string(text, arg_is_in_place(s->arg) ? "output_file" : "file", s->destination);
  if (slot_is_output(s)) json_contents(text, &array);
  json_close(text, '}');
}

// Starts a line of the outermost object.
static Text *field(Text *text) {
  json_line(text, 2);
  return text;
}

static void json_timing(Runner *r, Text *text) {
  const Timing *t = &r->timing;
  Rates rates = rates_of(r);
  json_open(field(text), "seconds", '{');
  json_number(text, "median", t->median);
  json_number(text, "lower_quartile", t->lower_quartile);
  json_number(text, "upper_quartile", t->upper_quartile);
  json_number(text, "fastest", t->fastest);
  json_number(text, "slowest", t->slowest);
  json_number(text, "first", r->first_call);
  json_close(text, '}');
  json_number(field(text), "spread", spread_of(t));
  json_number(field(text), "elements_per_second", rates.elements);
  json_number(field(text), "bytes_per_second", rates.bytes);
  json_number(field(text), "samples", t->samples);
  json_number(field(text), "calls_per_sample", t->calls_a_sample);
  json_number(field(text), "threads", r->job->thread_count());
}

static void json_results(Runner *r, Text *text) {
  json_open(text, NULL, '{');
  json_string(field(text), "pipeline", r->job->metadata->name);
  json_string(field(text), "target", r->job->metadata->target);
  json_open(field(text), "arguments", '{');
  vec_each (s, r->slots) {
    if (slot_is_context(s)) continue;
    json_line(text, 4);
    json_argument(r, text, s);
  }
  text_add(text, "\n  }");
  if (r->job->bench) json_timing(r, text);
  text_add(text, "\n}\n");
}

void runner_describe_results(Runner *r, Text *text) {
  if (r->json) {
    json_results(r, text);
    return;
  }
  if (r->job->bench) add_timing(r, text);
  vec_each (s, r->slots)
    if (slot_is_output(s) && (s->destination || !r->job->bench)) add_output(r, text, s);
}
