// Reads the line that describes a call, and writes it out again in full.
#include "compiler/tools/check/call.h"

#include "backends/interface/signature.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct halide_type_t call_buffer_type(Type type) {
  return (struct halide_type_t){type_is_bool(type) ? halide_type_uint : type.code, type.bits, 1};
}

static void make_slots(Call *call) {
  const Pipeline *pipeline = call->settings->pipeline;
  int count = 0;
  vec_each (argument, pipeline->arguments)
    count += argument->buffer ? argument->buffer->types.count : 1;
  call->slots = arena_array(call->arena, Slot, count);
  call->bindings = arena_array(call->arena, Binding, count);
  call->trial.arguments = arena_array(call->arena, TrialArgument, count);
  vec_each (argument, pipeline->arguments) {
    const Func *f = argument->buffer;
    const Argument *lowered =
        &call->settings->lowered->arguments.items[argument - pipeline->arguments.items];
    const weft_traits *traits = f ? traits_of(call->arena, lowered) : NULL;
    for (int element = 0; element < (f ? f->types.count : 1); element++) {
      int i = call->trial.count++;
      TrialArgument *a = &call->trial.arguments[i];
      call->slots[i] = (Slot){
          argument, lowered, f ? f->types.items[element] : argument->scalar->type, traits, element};
      snprintf(a->name, sizeof a->name, f && f->types.count > 1 ? "%s.%d" : "%s", argument->name,
               element);
      a->kind = !f                      ? halide_argument_kind_input_scalar
                : f->kind == FUNC_INPUT ? halide_argument_kind_input_buffer
                                        : halide_argument_kind_output_buffer;
      a->type = call_buffer_type(call->slots[i].type);
      a->dimensions = a->free_from = f ? f->dimensions : 0;
      a->is_in_place = f && func_is_in_place(f);
      a->alignment = argument->alignment;
      for (int d = 0; d < a->dimensions; d++) a->stride_multiple[d] = f->shape[d].stride_multiple;
      if (!f) a->data = arena_alloc(call->arena, sizeof(uint64_t));
      call->bindings[i] = (Binding){a->data, a->min, a->extent, a->stride};
    }
  }
}

// Returns where the number ends, or null if there is none that the type holds.
static const char *read_number(const char *text, Type type, uint8_t *data) {
  char *end;
  long double number = strtold(text, &end);
  bool truth = !strncmp(text, "true", 4);
  const char *rest = end;
  if (truth || !strncmp(text, "false", 5)) {
    number = truth;
    rest = text + (truth ? 4 : 5);
  }
  Value value = {0};
  if (type_is_float(type))
    value = value_real(type, number);
  else if (number >= -0x1p63L && number < 0x1p64L)
    value = value_from_bits(type, number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number);
  if (rest == text || (!type_is_float(type) && value_number(type, value) != number)) return NULL;
  uint64_t bits = value_bits(type, value);
  memcpy(data, &bits, (size_t)type_bytes(type));
  return rest;
}

bool call_read_elements(const char *text, Type type, uint8_t *data, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (*text++ != (i ? ',' : '[')) return false;
    text = read_number(text + strspn(text, " "), type, data + i * (size_t)type_bytes(type));
    if (!text) return false;
  }
  return text[count == 0] == ']';
}

// Reads `count` numbers with `separator` between them.
static const char *read_list(const char *text, char separator, int32_t *list, int count) {
  for (int i = 0; text && i < count; i++) {
    if (i && *text++ != separator) return NULL;
    char *end;
    long long number = strtoll(text, &end, 10);
    list[i] = (int32_t)number;
    text = end > text && number == list[i] ? end : NULL;
  }
  return text;
}

static bool read_shape(const char *text, Slot *slot, TrialArgument *a) {
  if (!a->dimensions && !strcmp(text, "scalar")) return true;
  if (*text == '[' && a->dimensions == 1) {
    a->extent[0] = text[1] != ']';
    for (const char *p = text; *p; p++) a->extent[0] += *p == ',';
  } else {
    text = read_list(text, 'x', a->extent, a->dimensions);
  }
  if (text && *text == '@') text = read_list(text + 1, ',', a->min, a->dimensions);
  if (text && *text == '/') {
    int32_t order[TRIAL_DIMENSIONS];
    text = read_list(text + 1, ',', order, a->dimensions);
    uint32_t step = 1;
    for (int i = 0; text && i < a->dimensions; i++) {
      int d = order[i];
      if (d < 0 || d >= a->dimensions || a->stride[d]) return false;
      a->stride[d] = (int32_t)step;
      step *= a->extent[d] > 0 ? (uint32_t)a->extent[d] : 1;
    }
    slot->ordered = true;
  }
  if (text && *text == '[') slot->literal = text;
  return text && (!*text || (*text == '[' && trial_is_read(a)));
}

static void read_assignment(Call *call, char *word, bool is_result) {
  char *value = strchr(word, '=');
  bool found = false, valid = true;
  if (value) *value++ = 0;
  for (int i = 0; value && i < call->trial.count; i++) {
    Slot *slot = &call->slots[i];
    TrialArgument *a = &call->trial.arguments[i];
    if (strcmp(word, is_result ? a->name : slot->argument->name) != 0) continue;
    found = true;
    if (is_result) {
      slot->expected = value;
      valid &= a->kind == halide_argument_kind_output_buffer;
    } else if (a->kind == halide_argument_kind_input_scalar) {
      const char *end = read_number(value, slot->type, a->data);
      valid &= end && !*end;
    } else {
      valid &= !slot->given && read_shape(value, slot, a);
    }
    slot->given |= !is_result;
  }
  if (!found)
    call->problem = arena_format(call->arena, "`%s` is not an argument with a value", word);
  else if (!valid)
    call->problem = arena_format(call->arena, "`%.60s` is not a value for %s", value, word);
}

static void call_parse(Call *call, const char *line) {
  bool results = false;
  for (line += strspn(line, " \t"); *line && !call->problem; line += strspn(line, " \t")) {
    size_t length = strcspn(line, " \t[");
    if (line[length] == '[') length += strcspn(line + length, "]");
    length += line[length] == ']';
    char *word = arena_string(call->arena, line, length);
    line += length;
    if (!strcmp(word, "->")) {
      results = true;
    } else if (results && !strcmp(word, "error")) {
      call->trial.must_fail = true;
      snprintf(call->trial.words, sizeof call->trial.words, "%s", line + strspn(line, " \t"));
      return;
    } else if (*word == '~') {
      char *end;
      errno = 0;
      call->seed = strtoull(word + 1, &end, 10);
      call->seeded = true;
      if (errno || *end || end == word + 1) call->problem = "a seed is `~` and a whole number";
    } else {
      read_assignment(call, word, results);
    }
  }
}

const char *call_value_text(Arena *arena, const TrialArgument *a) {
  if (a->kind == halide_argument_kind_input_scalar)
    return arena_format(arena, "%.20Lg", trial_number(a->type, trial_element(a, a->data, 0)));
  Array shape = {.dimensions = a->dimensions};
  memcpy(shape.min, a->min, sizeof shape.min);
  memcpy(shape.extent, a->extent, sizeof shape.extent);
  return array_shape_text(arena, &shape);
}

// The line with what was chosen for it put in front.
static const char *describe(Call *call, const char *line) {
  Text text = {call->arena};
  for (int i = 0; i < call->trial.count; i++) {
    const Slot *slot = &call->slots[i];
    const TrialArgument *a = &call->trial.arguments[i];
    if (slot->element || slot->given) continue;
    text_format(&text, "%s=%s ", slot->argument->name, call_value_text(call->arena, a));
  }
  text_add(&text, line);
  return text_string(&text);
}

const char *call_complete(Call *call, Arena *arena, const CallSettings *settings,
                          const char *line) {
  *call = (Call){arena, settings};
  line += strspn(line, " \t");
  make_slots(call);
  call_parse(call, line);
  if (!call->problem) call_choose_shapes(call);
  if (!call->problem && !call->impossible) line = describe(call, line);
  snprintf(call->trial.call, sizeof call->trial.call, "%s", line);
  return line;
}
