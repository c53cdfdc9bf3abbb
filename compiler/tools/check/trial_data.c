// The data of trials: seeded inputs, comparison with expected outputs, and files.
#include "compiler/tools/check/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t trial_elements(const TrialArgument *argument) {
  size_t count = 1;
  for (int d = 0; d < argument->dimensions; d++)
    count *= argument->extent[d] > 0 ? (size_t)argument->extent[d] : 0;
  return count;
}

// A bool keeps its byte, so that a message shows one that is neither 0 nor 1.
Number trial_number(Element type, uint64_t bits) {
  return type.bits == 1 ? bits : element_value(type, bits);
}

// The nearest, which may be infinite.
static uint64_t float_bits(Element type, double number) {
  uint64_t bits;
  element_bits(type, number, &bits);
  return bits;
}

uint64_t trial_hash(uint64_t a, uint64_t b) {
  uint64_t h = (a + 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93 + b;
  h = (h ^ h >> 32) * 0xd6e8feb86659fd93;
  h = (h ^ h >> 32) * 0xd6e8feb86659fd93;
  return h ^ h >> 32;
}

// The two low bits of the seed choose a style: like an image (0 and 1), small and exact (2), or
// extreme values (3).
static uint64_t seeded_element(struct halide_type_t type, uint64_t seed, uint64_t random) {
  static const double EDGES[] = {0.0,   -0.0, 1.0,    -1.0, 0.5, 2.5, 255.0,    256.0,
                                 -129., 3e9,  -1e-20, 1e20, 6e4, NAN, INFINITY, -INFINITY};
  int style = (int)(seed & 3);
  uint64_t choice = trial_hash(random, 1), top = (uint64_t)1 << (type.bits - 1);
  if (element_is_float(type)) {
    double unit = (double)(random >> 11) * 0x1p-53;
    if (style < 2) return float_bits(type, 0.05 + 0.9 * unit);
    if (style == 2) return float_bits(type, floor(unit * 128 - 64) / 8);
    if (choice % 16 == 0) return float_bits(type, EDGES[choice >> 8 & 15]);
    return float_bits(type, ldexp(unit - 0.5, (int)(choice >> 8 & 15) - 3));
  }
  if (type.bits == 1) return random & 1;
  if (style == 2) return random % 24 - (type.code == halide_type_int ? 8 : 0);
  if (style == 3 && choice % 4 == 0) return (choice & 4 ? top : 0) + (choice >> 8) % 3 - 1;
  return style == 3 ? random >> (choice >> 16 & 63) : random;
}

static void coordinates_of(const TrialArgument *argument, size_t index, int32_t *point) {
  for (int d = 0; d < argument->dimensions; d++) {
    point[d] = (int32_t)(argument->min[d] + (int64_t)(index % (size_t)argument->extent[d]));
    index /= (size_t)argument->extent[d];
  }
}

void trial_fill(TrialArgument *input) {
  size_t count = trial_elements(input), bytes = trial_element_bytes(input);
  for (size_t i = 0; i < count; i++) {
    int32_t point[TRIAL_DIMENSIONS];
    coordinates_of(input, i, point);
    uint64_t random = trial_hash(input->seed, 0);
    for (int d = 0; d < input->dimensions; d++) random = trial_hash(random, (uint32_t)point[d]);
    uint64_t bits = seeded_element(input->type, input->limit ? 0 : input->seed, random);
    if (input->limit && !element_is_float(input->type)) bits %= input->limit;
    memcpy(trial_contents(input) + i * bytes, &bits, bytes);
  }
}

uint64_t trial_element(const TrialArgument *argument, const uint8_t *data, size_t index) {
  uint64_t bits = 0;
  memcpy(&bits, data + index * trial_element_bytes(argument), trial_element_bytes(argument));
  return bits;
}

void trial_name_element(const TrialArgument *argument, size_t index, char *text, size_t size) {
  int32_t point[TRIAL_DIMENSIONS];
  coordinates_of(argument, index, point);
  char list[14 * TRIAL_DIMENSIONS] = "";
  for (int d = 0; d < argument->dimensions; d++)
    snprintf(list + strlen(list), 14, d ? ", %d" : "%d", point[d]);
  snprintf(text, size, "%s(%s)", argument->name, list);
}

// Maps all values that count as equal, such as NaNs, to one bit pattern.
static uint64_t canonical(const TrialArgument *output, size_t index, uint64_t bits) {
  if (!element_is_float(output->type)) return bits;
  long double number = trial_number(output->type, bits);
  if (isnan(number)) return UINT64_MAX;
  return number == 0 && output->slack[index] != SLACK_NONE ? 0 : bits;
}

bool trial_accepts(const TrialArgument *output, size_t index, uint64_t bits) {
  int slack = output->slack[index];
  if (slack == SLACK_ANY || (output->digest && slack <= SLACK_ZERO_SIGN)) return true;
  uint64_t wanted = trial_element(output, output->data, index);
  if (bits == wanted || canonical(output, index, bits) == canonical(output, index, wanted))
    return true;
  long double apart = trial_number(output->type, bits) - trial_number(output->type, wanted);
  return slack > SLACK_ZERO_SIGN && fabsl(apart) <= ldexpl(1, slack - SLACK_ONE);
}

uint64_t trial_digest(const TrialArgument *output, const uint8_t *data) {
  uint64_t digest = 0;
  for (size_t i = 0, count = trial_elements(output); i < count; i++)
    if (output->slack[i] <= SLACK_ZERO_SIGN)
      digest = trial_hash(digest, canonical(output, i, trial_element(output, data, i)));
  return digest | 1;
}

// ---- Files hold the structs as they are: every supported machine is little-endian LP64.

static bool put(const void *data, size_t bytes, FILE *file) {
  return !bytes || fwrite(data, bytes, 1, file) == 1;
}

static bool write_argument(const TrialArgument *argument, bool small, FILE *file) {
  size_t count = trial_elements(argument), bytes = trial_element_bytes(argument);
  bool output = argument->kind == halide_argument_kind_output_buffer;
  TrialArgument saved = *argument;
  saved.data = saved.before = NULL;
  saved.slack = NULL;
  if (output && small) saved.digest = trial_digest(argument, argument->data);
  bool ok = put(&saved, sizeof saved, file);
  if (argument->is_in_place && !argument->seed) ok &= put(argument->before, count * bytes, file);
  for (size_t i = 0; i < count && (output || !argument->seed); i++) {
    bool blank =
        saved.digest && (argument->slack[i] <= SLACK_ZERO_SIGN || argument->slack[i] == SLACK_ANY);
    uint64_t bits = blank ? 0 : trial_element(argument, argument->data, i);
    ok &= put(&bits, bytes, file);
  }
  return ok && (!output || put(argument->slack, count * sizeof *argument->slack, file));
}

bool trial_write(const Trial *trial, bool small, FILE *file) {
  Trial saved = *trial;
  saved.arguments = NULL;
  bool ok = put(&saved, sizeof saved, file);
  for (int i = 0; i < trial->count; i++) ok &= write_argument(&trial->arguments[i], small, file);
  return ok;
}

static bool get(void *data, size_t bytes, FILE *file) {
  return data && (!bytes || fread(data, bytes, 1, file) == 1);
}

static bool read_argument(TrialArgument *argument, FILE *file) {
  bool ok = get(argument, sizeof *argument, file);
  argument->data = argument->before = NULL;
  argument->slack = NULL;
  if (!ok) return false;
  size_t count = trial_elements(argument), bytes = trial_element_bytes(argument);
  argument->data = calloc(count + 1, bytes);
  if (argument->is_in_place) argument->before = calloc(count + 1, bytes);
  bool output = argument->kind == halide_argument_kind_output_buffer;
  if (argument->seed && trial_contents(argument))
    trial_fill(argument);
  else if ((!output || argument->is_in_place) &&
           !get(trial_contents(argument), count * bytes, file))
    return false;
  if (!output) return true;
  if (!get(argument->data, count * bytes, file)) return false;
  argument->slack = calloc(count + 1, sizeof *argument->slack);
  return get(argument->slack, count * sizeof *argument->slack, file);
}

bool trial_read(Trial *trial, FILE *file) {
  if (!get(trial, sizeof *trial, file)) return false;
  trial->arguments = calloc((size_t)trial->count, sizeof *trial->arguments);
  if (!trial->arguments) return false;
  for (int i = 0; i < trial->count; i++) {
    if (read_argument(&trial->arguments[i], file)) continue;
    trial_free(trial);
    return false;
  }
  return true;
}

void trial_free(Trial *trial) {
  for (int i = 0; i < trial->count; i++) {
    free(trial->arguments[i].data);
    free(trial->arguments[i].slack);
    free(trial->arguments[i].before);
  }
  free(trial->arguments);
}
