// A stage is asked for one point at a time, so that no bounds have to be inferred here either. Its
// bounds query says what to give it, and whatever else it computes is remembered.
#include "backends/reference/externs.h"

#include "backends/reference/table.h"
#define WEFT_NO_HALIDE_HEADER
#include "runtime/include/weft_runtime.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>

// ---- Calling a function whose type is only known at run time

// On x86-64 and AArch64, integers and floats each fill their own registers, and then take turns on
// the stack, in slots of 8 bytes. So one prototype with all of those serves any function.
#ifdef __aarch64__
enum { INTEGER_REGISTERS = 8 };
#define INTEGERS(a) a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]
#define INTEGER_TYPES uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t
#else
enum { INTEGER_REGISTERS = 6 };
#define INTEGERS(a) a[0], a[1], a[2], a[3], a[4], a[5]
#define INTEGER_TYPES uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t
#endif
enum { FLOAT_REGISTERS = 8 };
#define EIGHT(a, i)                                                                                \
  a[i], a[(i) + 1], a[(i) + 2], a[(i) + 3], a[(i) + 4], a[(i) + 5], a[(i) + 6], a[(i) + 7]
#define EIGHT_OF(T) T, T, T, T, T, T, T, T
#define PROTOTYPE                                                                                  \
  INTEGER_TYPES, EIGHT_OF(double), EIGHT_OF(uint64_t), EIGHT_OF(uint64_t), EIGHT_OF(uint64_t),     \
      EIGHT_OF(uint64_t)
#define ARGUMENTS(f)                                                                               \
  INTEGERS((f)->integers), EIGHT((f)->floats, 0), EIGHT((f)->stack, 0), EIGHT((f)->stack, 8),      \
      EIGHT((f)->stack, 16), EIGHT((f)->stack, 24)
_Static_assert(MAX_EXTERN_PARAMETERS <= 32, "the prototype has too few slots on the stack");

typedef struct Frame {
  uint64_t integers[INTEGER_REGISTERS];
  double floats[FLOAT_REGISTERS];
  uint64_t stack[32];
  int integer_count, float_count, stack_count;
} Frame;

static void push_bits(Frame *f, bool is_float, uint64_t bits) {
  if (is_float && f->float_count < FLOAT_REGISTERS)
    memcpy(&f->floats[f->float_count++], &bits, sizeof bits);
  else if (!is_float && f->integer_count < INTEGER_REGISTERS)
    f->integers[f->integer_count++] = bits;
  else
    f->stack[f->stack_count++] = bits;
}

static void push(Frame *f, Type type, Value value) {
  push_bits(f, type_is_float(type),
            type_is_float(type) ? value_bits(type, value) : (uint64_t)value.integer);
}

static Value call_c(void *function, Type result, const Frame *f) {
  uint64_t bits = 0;
  if (type_is_float(result)) {
    double in_register = ((double (*)(PROTOTYPE))function)(ARGUMENTS(f));
    memcpy(&bits, &in_register, sizeof bits);
  } else {
    bits = ((uint64_t (*)(PROTOTYPE))function)(ARGUMENTS(f));
  }
  return value_from_bits(result, bits & (UINT64_MAX >> (64 - result.bits)));
}

// ---- Pure functions

// With the operand `moved`, if there is one, that far from its value.
static Value call_with(void *function, Expr e, const Value *args, int moved, double distance) {
  Frame frame = {0};
  for (int i = 0; i < e->count; i++) {
    Type type = e->args[i]->type;
    push(&frame, type, i == moved ? value_real(type, args[i].real + distance) : args[i]);
  }
  return call_c(function, e->type, &frame);
}

// Nothing is known of the function. If it takes floats to a float it is probed around an uncertain
// operand, and otherwise the result could be anything.
Value extern_function(Expr e, const Value *args) {
  enum { MARGIN = 4 };
  void *function = dlsym(RTLD_DEFAULT, e->external->name);
  if (!function) return (Value){.error = INFINITY};
  Value value = call_with(function, e, args, -1, 0);
  for (int i = 0; i < e->count; i++) {
    if (args[i].fault) value.fault = args[i].fault;
    bool is_loose = args[i].loose && (args[i].real == 0 || isnan(args[i].real));
    if (!args[i].error && !is_loose) continue;
    bool is_smooth = type_is_float(e->type) && type_is_float(e->args[i]->type);
    for (int side = -1; side <= 1; side += 2) {
      double distance = side * fmax(args[i].error, 0x1p-126);
      double change = is_smooth && isfinite(distance)
                          ? fabs(call_with(function, e, args, i, distance).real - value.real)
                          : NAN;
      // Its own rounding may differ there too.
      change += fabs(value.real) * (e->type.bits == 64 ? 0x1p-53 : 0x1p-24);
      value.error += isnan(change) ? INFINITY : MARGIN * change;
    }
  }
  return value;
}

// ---- Stages

typedef struct Buffer {
  halide_buffer_t raw;
  halide_dimension_t dim[MAX_DIMENSIONS];
  uint8_t *memory; // Kept from one call to the next.
  int64_t capacity;
} Buffer;

struct ExternStage {
  Expr call;
  void *function;
  Table cells;
  Buffer buffers[MAX_EXTERN_PARAMETERS]; // By parameter.
  Value doubt; // The error and the fault of what the function has been given.
};

ExternStage *extern_stage_new(Arena *arena, const Func *func) {
  ExternStage *s = arena_new(arena, ExternStage);
  s->call = func->stages.items[0]->values.items[0];
  s->function = dlsym(RTLD_DEFAULT, s->call->external->name);
  s->cells = (Table){func->dimensions, func->types.count};
  return s;
}

static const ExternParameter *parameter(const ExternStage *s, int i) {
  return &s->call->external->parameters.items[i];
}

static int parameter_count(const ExternStage *s) { return s->call->external->parameters.count; }

static const Binding *input_of(const ExternStage *s, const ExternHost *host, int i) {
  const Func *source = i < s->call->count ? s->call->args[i]->func : NULL;
  return source && source->kind == FUNC_INPUT ? map_get(host->bindings, source) : NULL;
}

static void note_doubt(ExternStage *s, Value value) {
  if (value.error) s->doubt.error = INFINITY;
  if (value.fault) s->doubt.fault = value.fault;
}

static int run(ExternStage *s, const Value *scalars) {
  Frame frame = {0};
  for (int i = 0; i < parameter_count(s); i++) {
    if (parameter(s, i)->is_buffer)
      push_bits(&frame, false, (uintptr_t)&s->buffers[i].raw);
    else
      push(&frame, parameter(s, i)->type, scalars[i]);
  }
  return (int)call_c(s->function, TYPE_I32, &frame).integer;
}

static void set_header(Buffer *b, const ExternParameter *p) {
  uint8_t code = type_is_bool(p->type) ? CODE_UINT : p->type.code;
  b->raw = (halide_buffer_t){
      .type = {code, (uint8_t)p->type.bits, 1}, .dimensions = p->dimensions, .dim = b->dim};
}

// Widens the first output to hold the others. Returns an error code if the answer is nonsense.
static int check_answer(ExternStage *s, int i, const int32_t *point) {
  const Buffer *b = &s->buffers[i];
  Buffer asked = {0};
  set_header(&asked, parameter(s, i));
  if (b->raw.dim != b->dim || b->raw.dimensions != asked.raw.dimensions)
    return halide_error_code_bad_dimensions;
  if (b->raw.type.code != asked.raw.type.code || b->raw.type.bits != asked.raw.type.bits)
    return halide_error_code_bad_type;
  for (int d = 0; d < b->raw.dimensions; d++) {
    int64_t min = b->dim[d].min, end = min + b->dim[d].extent;
    if (end < min) return halide_error_code_buffer_extents_negative;
    if (end - 1 > INT32_MAX) return halide_error_code_buffer_extents_too_large;
    if (i < s->call->count) continue;
    if (point[d] < min || point[d] >= end)
      return halide_error_code_constraints_make_required_region_smaller;
    halide_dimension_t *all = &s->buffers[s->call->count].dim[d];
    if (end < (int64_t)all->min + all->extent) end = (int64_t)all->min + all->extent;
    if (min > all->min) min = all->min;
    if (end - min > INT32_MAX) return halide_error_code_buffer_extents_too_large;
    *all = (halide_dimension_t){(int32_t)min, (int32_t)(end - min)};
  }
  return 0;
}

static int query(ExternStage *s, const ExternHost *host, const Value *scalars,
                 const int32_t *point) {
  for (int i = 0; i < parameter_count(s); i++) {
    if (!parameter(s, i)->is_buffer) {
      note_doubt(s, scalars[i]);
      continue;
    }
    const Binding *input = input_of(s, host, i);
    set_header(&s->buffers[i], parameter(s, i));
    for (int d = 0; d < parameter(s, i)->dimensions; d++)
      s->buffers[i].dim[d] = i >= s->call->count ? (halide_dimension_t){point[d], 1}
                             : input ? (halide_dimension_t){input->min[d], input->extent[d]}
                                     : (halide_dimension_t){0};
  }
  int code = run(s, scalars);
  for (int i = 0; i < parameter_count(s) && !code; i++)
    if (parameter(s, i)->is_buffer) code = check_answer(s, i, point);
  return code;
}

// Gives it dense strides, and returns its number of points, or -1 if there are too many.
static int64_t make_dense(Buffer *b) {
  int64_t points = 1;
  for (int d = 0; d < b->raw.dimensions; d++) {
    b->dim[d].stride = (int32_t)points;
    points *= b->dim[d].extent;
    if (points > INT32_MAX) return -1;
  }
  return points;
}

static void nth_point(const Buffer *b, int64_t n, int32_t *point) {
  for (int d = 0; d < b->raw.dimensions; d++) {
    point[d] = (int32_t)(b->dim[d].min + (n % b->dim[d].extent));
    n /= b->dim[d].extent;
  }
}

// An input is given whole. Reading two corners finds out whether it holds what was asked for.
static void give_input(ExternStage *s, const ExternHost *host, int i, int64_t points) {
  Buffer *b = &s->buffers[i];
  const Binding *input = input_of(s, host, i);
  for (int corner = 0; corner < 2 && points; corner++) {
    int32_t point[MAX_DIMENSIONS];
    nth_point(b, corner ? points - 1 : 0, point);
    note_doubt(s, host->read(host->data, s->call->args[i], point));
  }
  for (int d = 0; d < b->raw.dimensions; d++)
    b->dim[d] = (halide_dimension_t){input->min[d], input->extent[d]};
  b->raw.host = make_dense(b) ? (uint8_t *)input->data : (uint8_t *)b;
}

static bool give_memory(ExternStage *s, const ExternHost *host, int i) {
  Buffer *b = &s->buffers[i];
  Type type = parameter(s, i)->type;
  bool is_output = i >= s->call->count;
  if (is_output) memmove(b->dim, s->buffers[s->call->count].dim, sizeof b->dim);
  set_header(b, parameter(s, i));
  b->raw.flags = is_output ? 0 : halide_buffer_flag_host_dirty;
  int64_t points = make_dense(b), bytes = type_bytes(type);
  if (points < 0 || points > *host->steps) return false;
  if (input_of(s, host, i)) {
    give_input(s, host, i, points);
    return true;
  }
  *host->steps -= points;
  if (b->capacity <= points) {
    b->capacity = 1 + (2 * points);
    b->memory = arena_alloc(host->arena, (size_t)(b->capacity * bytes));
  }
  b->raw.host = b->memory;
  for (int64_t n = 0; n < points && !is_output; n++) {
    int32_t point[MAX_DIMENSIONS];
    nth_point(b, n, point);
    Value value = host->read(host->data, s->call->args[i], point);
    note_doubt(s, value);
    memcpy(b->memory + (n * bytes), &(uint64_t){value_bits(type, value)}, (size_t)bytes);
  }
  return true;
}

static void remember(ExternStage *s, Arena *arena, Buffer shape) {
  for (int64_t n = 0, points = make_dense(&shape); n < points; n++) {
    int32_t point[MAX_DIMENSIONS];
    nth_point(&shape, n, point);
    if (table_find(&s->cells, point)) continue;
    Value *cell = table_add(arena, &s->cells, point);
    for (int i = 0; i < s->cells.width; i++) {
      Type type = parameter(s, s->call->count + i)->type;
      uint64_t bits = 0;
      memcpy(&bits, s->buffers[s->call->count + i].memory + (n * type_bytes(type)),
             (size_t)type_bytes(type));
      cell[i] = value_from_bits(type, bits);
      cell[i].error = s->doubt.fault ? INFINITY : s->doubt.error; // It was then not called.
      cell[i].fault = s->doubt.fault;
    }
  }
}

const Value *extern_stage_at(ExternStage *s, const ExternHost *host, const Value *scalars,
                             const int32_t *point, int *code) {
  const Value *known = table_find(&s->cells, point);
  if (known) return known;
  s->doubt = (Value){0};
  *code = s->function ? query(s, host, scalars, point) : halide_error_code_symbol_not_found;
  if (*code) return NULL;
  for (int i = 0; i < parameter_count(s); i++)
    if (parameter(s, i)->is_buffer && !give_memory(s, host, i)) return NULL;
  Buffer shape = s->buffers[s->call->count];
  // After a fault it might read outside an input.
  *code = s->doubt.fault ? 0 : run(s, scalars);
  if (*code) return NULL;
  remember(s, host->arena, shape);
  return table_find(&s->cells, point);
}
