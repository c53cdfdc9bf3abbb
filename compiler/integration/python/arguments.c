// Reads one Python value into a slot: a number, or an array by way of the buffer protocol or
// DLPack.
#include "compiler/integration/python/native.h"

// The parts of DLPack 1 that are read. A capsule is only borrowed, so its own destructor frees it.
typedef struct Tensor {
  char *data;
  int32_t device_kind, device;
  int32_t axes;
  struct halide_type_t type;
  const int64_t *shape, *strides; // Strides count elements, and null means dense.
  uint64_t byte_offset;
} Tensor;

typedef struct VersionedTensor {
  uint32_t major, minor;
  void *owner, *deleter;
  uint64_t flags;
  Tensor tensor;
} VersionedTensor;

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_PINNED = 3, DLPACK_MANAGED = 13 };
enum { DLPACK_BOOL = 6, DLPACK_READ_ONLY = 1, DLPACK_COPIED = 2 };
enum { OTHER_TYPE = 255, VIOLATED = halide_error_code_constraint_violated };

static const char *type_name(struct halide_type_t type, char text[16]) {
  static const char *const prefixes[] = {"i", "u", "f", NULL, "bf"};
  if (type.code > halide_type_bfloat || !prefixes[type.code] || type.lanes != 1)
    return "other than Weft's";
  (void)snprintf(text, 16, "%s%d", prefixes[type.code], type.bits);
  return type.bits == 1 ? "bool" : text;
}

static int read_integer(Call *call, Slot *slot, PyObject *value) {
  struct halide_type_t type = slot->arg->declared->type;
  PyObject *number = PyNumber_Index(value);
  if (!number) return -1;
  bool is_signed = type.code == halide_type_int;
  uint64_t bits =
      is_signed ? (uint64_t)PyLong_AsLongLong(number) : PyLong_AsUnsignedLongLong(number);
  Py_DECREF(number);
  slot->arg->scalar.u.u64 = bits;
  if (is_signed) bits += (uint64_t)1 << (type.bits - 1);
  if (!PyErr_Occurred() && (type.bits == 64 || !(bits >> type.bits))) return 0;
  char name[16];
  PyErr_Format(PyExc_OverflowError, "%s: %s is %R, which does not fit in %s",
               call->library->metadata->name, slot->arg->declared->name, value,
               type.code == halide_type_handle ? "a pointer" : type_name(type, name));
  return -1;
}

// A 16-bit float arrives as its bits, and a pointer as an integer.
static int read_scalar(Call *call, Slot *slot, PyObject *value) {
  struct halide_type_t type = slot->arg->declared->type;
  if (type.bits == 1) {
    int truth = PyNumber_Check(value) ? PyObject_IsTrue(value) : -1;
    slot->arg->scalar.u.b = truth;
    if (truth >= 0) return 0;
  } else if (type.code == halide_type_float && type.bits >= 32) {
    slot->arg->scalar.u.f64 = PyFloat_AsDouble(value);
    if (type.bits == 32) slot->arg->scalar.u.f32 = (float)slot->arg->scalar.u.f64;
    if (!PyErr_Occurred()) return 0;
  } else if (!read_integer(call, slot, value)) {
    return 0;
  }
  if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "%s: %s takes %s, not %R", call->library->metadata->name,
                 slot->arg->declared->name,
                 type.bits == 1                   ? "a bool"
                 : type.code == halide_type_float ? "a number"
                                                  : "an integer",
                 (PyObject *)Py_TYPE(value));
  }
  return -1;
}

static int check_axes(Call *call, const Slot *slot, Py_ssize_t axes) {
  if (axes == slot->arg->declared->dimensions) return 0;
  return refuse(call, slot, halide_error_code_bad_dimensions,
                "has %zd dimensions, but is declared with %d", axes,
                slot->arg->declared->dimensions);
}

// These are checked here, since a bounds query and a `no_asserts` pipeline do not.
static int check_header(Call *call, const Slot *slot, const Tensor *t, bool read_only) {
  char has[16], wanted[16];
  if (memcmp(&t->type, &slot->arg->declared->type, sizeof t->type) != 0)
    return refuse(call, slot, halide_error_code_bad_type, "has type %s, but is declared %s",
                  type_name(t->type, has), type_name(slot->arg->declared->type, wanted));
  if (read_only && arg_is_output(slot->arg)) return refuse(call, slot, VIOLATED, "is read-only");
  return check_axes(call, slot, t->axes);
}

static int read_tensor(Call *call, Slot *slot, const Tensor *t) {
  int64_t dense = 1;
  bool empty = false;
  for (int d = 0; d < t->axes; d++) {
    int64_t extent = t->shape[t->axes - 1 - d];
    // Libraries report all sorts of strides where there is no second element.
    int64_t stride = t->strides && extent > 1 ? t->strides[t->axes - 1 - d] : dense;
    if (extent <= 1 && stride > INT32_MAX) stride = 1;
    if (extent > INT32_MAX || stride != (int32_t)stride)
      return refuse(call, slot, halide_error_code_buffer_extents_too_large,
                    "has an extent or a stride past 32 bits in dimension %d", d);
    slot->arg->dim[d] = (halide_dimension_t){0, (int32_t)extent, (int32_t)stride};
    if (dense <= INT32_MAX && extent) dense *= extent;
    empty |= !extent;
  }
  uintptr_t address = (uintptr_t)t->data + t->byte_offset;
  if (!empty && !address)
    return refuse(call, slot, halide_error_code_host_is_null, "has no memory");
  if (!empty && address % ((t->type.bits + 7) / 8))
    return refuse(call, slot, halide_error_code_unaligned_host_ptr, "is not aligned");

  if (t->device_kind == DLPACK_CUDA || t->device_kind == DLPACK_MANAGED) {
    if (!call->library->wrap_cuda || !strstr(chosen_target(call->library), "-cuda"))
      return refuse(call, slot, halide_error_code_incompatible_device_interface,
                    "is on a CUDA device, but the pipeline was compiled for %s; use host-cuda",
                    chosen_target(call->library));
    if (call->cuda_device >= 0 && call->cuda_device != t->device)
      return refuse(call, slot, halide_error_code_incompatible_device_interface,
                    "is on CUDA device %d, but an earlier array is on %d", t->device,
                    call->cuda_device);
    call->cuda_device = t->device;
    slot->cuda_address = empty ? 0 : address;
  } else if (t->device_kind != DLPACK_CPU && t->device_kind != DLPACK_PINNED) {
    return refuse(call, slot, halide_error_code_incompatible_device_interface,
                  "is on a device of DLPack's kind %d, which is neither the host nor CUDA",
                  t->device_kind);
  }
  // An empty array may have no address, which would turn the call into a bounds query.
  if (!slot->cuda_address) slot->arg->buffer.host = empty ? (uint8_t *)slot : (uint8_t *)address;
  if (!slot->cuda_address && arg_is_read(slot->arg))
    slot->arg->buffer.flags = halide_buffer_flag_host_dirty;
  return 0;
}

static int read_capsule(Call *call, Slot *slot, PyObject *capsule) {
  Tensor t;
  bool read_only = false;
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned->major != 1)
      return refuse(call, slot, VIOLATED, "uses DLPack %u, not 1", versioned->major);
    t = versioned->tensor;
    read_only = versioned->flags & (DLPACK_READ_ONLY | DLPACK_COPIED);
  } else {
    const Tensor *plain = PyCapsule_GetPointer(capsule, "dltensor");
    if (!plain) return -1;
    t = *plain;
  }
  // The other codes are the same in both.
  if (t.type.code == DLPACK_BOOL) t.type = (struct halide_type_t){halide_type_uint, 1, 1};
  int code = check_header(call, slot, &t, read_only);
  return code ? code : read_tensor(call, slot, &t);
}

static struct halide_type_t type_of_view(const Py_buffer *view, struct halide_type_t wanted) {
  const char *format = view->format ? view->format : "B";
  format += strspn(format, "@=<");
  struct halide_type_t type = {OTHER_TYPE, (uint8_t)(view->itemsize * 8), 1};
  if (strlen(format) != 1) return type;
  if (*format == 'H' && wanted.code == halide_type_bfloat) return wanted; // NumPy has no such type.
  if (strchr("bhilqn", *format)) type.code = halide_type_int;
  if (strchr("BHILQN?", *format)) type.code = halide_type_uint;
  if (strchr("efd", *format)) type.code = halide_type_float;
  if (*format == '?') type.bits = 1;
  return type;
}

static int read_view(Call *call, Slot *slot, PyObject *array) {
  Py_buffer *view = &slot->view;
  if (PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)) return -1;
  if (view->format && strchr(view->format, '>'))
    return refuse(call, slot, halide_error_code_bad_type, "is big-endian");
  int64_t shape[MAX_AXES], strides[MAX_AXES];
  Tensor t = {view->buf,
              DLPACK_CPU,
              0,
              view->ndim,
              type_of_view(view, slot->arg->declared->type),
              shape,
              view->strides ? strides : NULL};
  int code = check_header(call, slot, &t, view->readonly);
  if (code) return code;
  for (int axis = 0; axis < view->ndim; axis++) {
    shape[axis] = view->shape[axis];
    if (!view->strides) continue;
    strides[axis] = view->strides[axis] / view->itemsize;
    if (shape[axis] > 1 && view->strides[axis] % view->itemsize)
      return refuse(call, slot, halide_error_code_unaligned_host_ptr, "is not aligned");
  }
  return read_tensor(call, slot, &t);
}

static int read_array(Call *call, Slot *slot, PyObject *array) {
  return PyCapsule_CheckExact(array) ? read_capsule(call, slot, array)
                                     : read_view(call, slot, array);
}

static int read_coordinates(Call *call, Slot *slot, PyObject *tuple, bool extents) {
  Py_ssize_t axes = PyTuple_Size(tuple);
  int code = axes < 0 ? -1 : check_axes(call, slot, axes);
  for (int d = 0; d < axes && !code; d++) {
    long long value = PyLong_AsLongLong(PyTuple_GetItem(tuple, axes - 1 - d));
    if (PyErr_Occurred()) return -1;
    if (value != (int32_t)value || (extents && value < 0))
      return refuse(call, slot, halide_error_code_buffer_extents_too_large,
                    "cannot have the %s %lld", extents ? "extent" : "origin", value);
    *(extents ? &slot->arg->dim[d].extent : &slot->arg->dim[d].min) = (int32_t)value;
  }
  return code;
}

// A buffer's value is an array, None for an output to be chosen, or (array, origin), where a shape
// may stand for the array in a query.
int read_argument(Call *call, Slot *slot, PyObject *value) {
  if (!arg_is_buffer(slot->arg)) return read_scalar(call, slot, value);
  if (value == Py_None && arg_is_output(slot->arg)) return 0;
  slot->arg->given_extents = slot->arg->declared->dimensions;
  if (!PyTuple_CheckExact(value)) return read_array(call, slot, value);
  PyObject *array = NULL, *origin = NULL;
  if (!PyArg_ParseTuple(value, "OO", &array, &origin)) return -1;
  int code = PyTuple_CheckExact(array) ? read_coordinates(call, slot, array, true)
                                       : read_array(call, slot, array);
  if (code || origin == Py_None) return code;
  slot->arg->given_mins = slot->arg->declared->dimensions;
  return read_coordinates(call, slot, origin, false);
}
