// NumPy's .npy, versions 1 to 3: a header that is a Python dictionary, and then the elements.
//
//   \x93NUMPY 1 0 LENGTH {'descr': '<f4', 'fortran_order': False, 'shape': (480, 640), }
//
// NumPy lists the outermost axis first and Weft the innermost, so a[y, x] is f(x, y), whichever
// order the elements are stored in.
#include "compiler/runner/formats.h"

#include <string.h>

enum { MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64, LONGEST_STRING = 32 };

static const char malformed[] = "its .npy header is damaged";

typedef struct Header {
  Arena *arena;
  const uint8_t *at, *end;
  Array *array;
  bool has_type, has_order, has_shape, fortran_order;
} Header;

static int peek(Header *h) {
  while (h->at < h->end && (*h->at == ' ' || (*h->at >= '\t' && *h->at <= '\r'))) h->at++;
  return h->at < h->end ? *h->at : -1;
}

static bool take(Header *h, const char *word) {
  size_t length = strlen(word);
  if (peek(h) < 0 || (size_t)(h->end - h->at) < length || memcmp(h->at, word, length)) return false;
  h->at += length;
  return true;
}

// Only printable ASCII, as it may go into a message.
static bool take_string(Header *h, char text[LONGEST_STRING]) {
  int quote = peek(h), length = 0;
  if (quote != '\'' && quote != '"') return false;
  for (h->at++; h->at < h->end && *h->at != quote; h->at++) {
    if (length == LONGEST_STRING - 1 || *h->at < ' ' || *h->at > '~') return false;
    text[length++] = (char)*h->at;
  }
  text[length] = 0;
  if (h->at == h->end) return false;
  h->at++;
  return true;
}

static const char *read_type(Header *h) {
  char text[LONGEST_STRING];
  if (peek(h) == '[') return "it holds records, not plain numbers: save one field";
  if (!take_string(h, text)) return malformed;
  const char *kind = text + (*text && strchr("<>|=", *text));
  int bytes = *kind && kind[1] && !kind[2] && strchr("1248", kind[1]) ? kind[1] - '0' : 0;
  uint8_t bits = (uint8_t)(8 * bytes);
  h->array->big_endian = *text == '>';
  h->has_type = true;
  if (*kind == 'b' && bytes == 1)
    h->array->type = ELEMENT(uint, 1);
  else if (*kind == 'u' && bytes)
    h->array->type = ELEMENT(uint, bits);
  else if (*kind == 'i' && bytes)
    h->array->type = ELEMENT(int, bits);
  else if (*kind == 'f' && bytes > 1)
    h->array->type = ELEMENT(float, bits);
  else
    return arena_format(h->arena,
                        "its elements are %s'%s', not bools, integers or floats of up to 64 bits",
                        *kind == 'O'                   ? "Python objects, "
                        : *kind == 'c'                 ? "complex numbers, "
                        : *kind == 'U' || *kind == 'S' ? "strings, "
                                                       : "",
                        text);
  return NULL;
}

static const char *read_shape(Header *h) {
  int32_t axes[ARRAY_DIMENSIONS];
  int count = 0;
  if (!take(h, "(")) return malformed;
  while (!take(h, ")")) {
    if (peek(h) < '0' || peek(h) > '9') return malformed;
    if (count == ARRAY_DIMENSIONS) return "it has more than 8 dimensions";
    int64_t extent = 0;
    for (; h->at < h->end && *h->at >= '0' && *h->at <= '9'; h->at++) {
      extent = extent * 10 + (*h->at - '0');
      if (extent > INT32_MAX) return "one of its extents does not fit in 32 bits";
    }
    axes[count++] = (int32_t)extent;
    take(h, "L"); // From Python 2.
    if (!take(h, ",") && peek(h) != ')') return malformed;
  }
  h->array->dimensions = count;
  for (int d = 0; d < count; d++) h->array->extent[d] = axes[count - 1 - d];
  h->has_shape = true;
  return NULL;
}

static const char *read_order(Header *h) {
  h->fortran_order = take(h, "True");
  h->has_order = h->fortran_order || take(h, "False");
  return h->has_order ? NULL : malformed;
}

static const char *read_dictionary(Header *h) {
  if (!take(h, "{")) return malformed;
  while (!take(h, "}")) {
    char key[LONGEST_STRING];
    if (!take_string(h, key) || !take(h, ":")) return malformed;
    const char *problem = malformed;
    if (!strcmp(key, "descr") && !h->has_type) problem = read_type(h);
    if (!strcmp(key, "shape") && !h->has_shape) problem = read_shape(h);
    if (!strcmp(key, "fortran_order") && !h->has_order) problem = read_order(h);
    if (problem) return problem;
    if (!take(h, ",") && peek(h) != '}') return malformed;
  }
  return peek(h) < 0 && h->has_type && h->has_order && h->has_shape ? NULL : malformed;
}

static void make_fortran_order(Array *array) {
  int64_t step = array_count(array) ? 1 : 0;
  for (int d = array->dimensions - 1; d >= 0; d--) {
    array->stride[d] = step;
    step *= array->extent[d];
  }
}

const char *npy_decode(Arena *arena, const uint8_t *bytes, size_t length, Decoded *decoded) {
  static const char cut_short[] = "it is cut short, inside its header";
  if (length < MAGIC_BYTES + 2) return cut_short;
  int version = bytes[MAGIC_BYTES];
  if (version < 1 || version > 3)
    return arena_format(arena, "it is version %d of .npy, and Weft reads 1 to 3", version);
  size_t start = MAGIC_BYTES + 2 + (version == 1 ? 2 : 4), header_length = 0;
  if (length < start) return cut_short;
  memcpy(&header_length, bytes + MAGIC_BYTES + 2, start - MAGIC_BYTES - 2);
  if (length - start < header_length) return cut_short;

  Array *array = &decoded->array;
  *array = (Array){0};
  Header header = {arena, bytes + start, bytes + start + header_length, array};
  const char *problem = read_dictionary(&header);
  if (problem) return problem;
  size_t size = (size_t)element_bytes(array->type), left = length - start - header_length;
  size_t count = (size_t)array_count(array);
  if (count > left / size)
    return arena_format(arena, "it is cut short: %zu elements are there, too few for %s",
                        left / size, array_shape_text(arena, array));
  if (left > count * size)
    decoded->warning =
        arena_format(arena, "the %zu bytes after its first array are ignored", left - count * size);
  array->data = (uint8_t *)header.end;
  if (header.fortran_order)
    make_fortran_order(array);
  else
    array_make_dense(array);
  return NULL;
}

void npy_encode(const Array *array, Text *file) {
  Array stored = *array;
  if (stored.type.code == halide_type_bfloat) stored.type = ELEMENT(float, 32); // NumPy has none.
  int size = element_bytes(stored.type);
  Text header = {file->arena};
  text_format(&header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
              size == 1 ? '|' : '<', stored.type.bits == 1 ? 'b' : "iuf"[stored.type.code], size);
  for (int d = array->dimensions - 1; d >= 0; d--)
    text_format(&header, "%d%s", array->extent[d], d ? ", " : array->dimensions == 1 ? "," : "");
  text_add(&header, "), }");
  while ((MAGIC_BYTES + 4 + header.length + 1) % HEADER_ALIGNMENT) text_add(&header, " ");
  text_add(&header, "\n");

  text_append(file, "\x93NUMPY\1\0", MAGIC_BYTES + 2);
  text_append(file, &(uint16_t){(uint16_t)header.length}, 2);
  text_append(file, header.bytes, header.length);
  stored.big_endian = false;
  array_make_dense(&stored);
  array_allocate(file->arena, &stored);
  array_copy(file->arena, array, &stored);
  text_append(file, stored.data, (size_t)(array_count(array) * size));
}
