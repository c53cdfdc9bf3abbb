// The extension module weft._native. weft/_native.pyi describes its functions.
#include "compiler/integration/python/native.h"

static const char capsule_name[] = "weft.library";

static void free_library(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, capsule_name)); }

// Null if there is no such symbol.
static void *find(PyObject *lookup, const char *name) {
  PyObject *address = PyErr_Occurred() ? NULL : PyObject_CallFunction(lookup, "s", name);
  void *pointer = address ? PyLong_AsVoidPtr(address) : NULL;
  Py_XDECREF(address);
  return pointer;
}

// A scalar's default, or a buffer's traits; or None.
static PyObject *describe_details(const struct halide_filter_argument_t *a) {
  if (!a->scalar_def) return Py_NewRef(Py_None);
  if (a->kind == halide_argument_kind_input_scalar)
    return PyBytes_FromStringAndSize((const char *)a->scalar_def, element_bytes(a->type));
  const weft_traits *traits = (const weft_traits *)a->scalar_def;
  PyObject *axes = PyList_New(0);
  for (int d = a->dimensions - 1; axes && d >= 0; d--) {
    const weft_dimension_traits *t = &traits->dim[d];
    PyObject *axis = Py_BuildValue("NNii", PyBool_FromLong(t->flags & WEFT_TRAIT_FIXED_MIN),
                                   PyBool_FromLong(t->flags & WEFT_TRAIT_CHECKED), t->min_multiple,
                                   t->extent_multiple);
    if (!axis || PyList_Append(axes, axis)) Py_CLEAR(axes);
    Py_XDECREF(axis);
  }
  return Py_BuildValue("NiN", PyBool_FromLong(traits->flags & WEFT_TRAIT_IN_PLACE),
                       traits->alignment, axes);
}

static PyObject *describe_typical(const struct halide_filter_argument_t *a) {
  const struct halide_scalar_value_t *value = a->scalar_estimate ? a->scalar_estimate
                                              : a->scalar_min    ? a->scalar_min
                                                                 : a->scalar_max;
  return value ? PyBytes_FromStringAndSize((const char *)value, element_bytes(a->type))
               : Py_NewRef(Py_None);
}

static PyObject *describe_arguments(const Library *library) {
  PyObject *list = PyList_New(0);
  for (int i = library->first; list && i < library->metadata->num_arguments; i++) {
    const struct halide_filter_argument_t *a = &library->metadata->arguments[i];
    PyObject *row = a->dimensions > MAX_AXES
                        ? PyErr_Format(PyExc_ValueError, "%s has too many dimensions", a->name)
                        : Py_BuildValue("siiiiNN", a->name, a->kind, a->dimensions, a->type.code,
                                        a->type.bits, describe_details(a), describe_typical(a));
    if (!row || PyList_Append(list, row)) Py_CLEAR(list);
    Py_XDECREF(row);
  }
  return list;
}

static PyObject *open_library(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *lookup = NULL;
  const char *argv_name = NULL, *metadata_name = NULL, *target_name = NULL;
  if (!PyArg_ParseTuple(arguments, "Osss", &lookup, &argv_name, &metadata_name, &target_name))
    return NULL;
  Library found = {.run = find(lookup, argv_name),
                   .copy_to_host = find(lookup, "halide_copy_to_host"),
                   .device_free = find(lookup, "halide_device_free"),
                   .device_sync = find(lookup, "halide_device_sync"),
                   .wrap_cuda = find(lookup, "halide_cuda_wrap_device_ptr")};
  const struct halide_filter_metadata_t *(*metadata)(void) = find(lookup, metadata_name);
  void *(*set_handler)(halide_error_handler_t) = find(lookup, "halide_set_error_handler");
  void *(*set_stream)(halide_cuda_get_stream_t) = find(lookup, "halide_set_cuda_get_stream");
  if (PyErr_Occurred()) return NULL;
  if (!found.run || !metadata || !set_handler || !found.copy_to_host || !found.device_free ||
      !found.device_sync)
    return PyErr_Format(PyExc_ValueError, "it hides or lacks the runtime's functions");
  found.metadata = metadata();
  // A library with one target may have a pipeline of that name.
  if (strchr(found.metadata->target, ',')) found.choose_target = find(lookup, target_name);
  if (PyErr_Occurred()) return NULL;
  found.first =
      found.metadata->num_arguments && !strcmp(found.metadata->arguments[0].name, "__user_context");
  found.answers_queries = !metadata_has_feature(found.metadata, "no_bounds_query");
  if (!set_stream || !strstr(found.metadata->target, "-cuda")) found.wrap_cuda = NULL;
  set_handler(record_error);
  if (set_stream) set_stream(give_stream);

  Library *library = malloc(sizeof *library);
  if (!library) return PyErr_NoMemory();
  *library = found;
  return Py_BuildValue("NN", PyCapsule_New(library, capsule_name, free_library),
                       describe_arguments(&found));
}

static PyObject *target(PyObject *module, PyObject *capsule) {
  (void)module;
  const Library *library = PyCapsule_GetPointer(capsule, capsule_name);
  return library ? PyUnicode_FromString(chosen_target(library)) : NULL;
}

static void raise_error(const Call *call, int code) {
  PyObject *errors = PyImport_ImportModule("weft._errors");
  PyObject *type = errors ? PyObject_GetAttrString(errors, "PipelineError") : NULL;
  const char *text = *call->message ? call->message : "the call failed";
  size_t length = strlen(text);
  PyObject *error = NULL;
  if (text[length - 1] == '\n') length--;
  if (type)
    error = PyObject_CallFunction(type, "Ni",
                                  PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace"), code);
  if (error) PyErr_SetObject(type, error);
  Py_XDECREF(error);
  Py_XDECREF(type);
  Py_XDECREF(errors);
}

// `arguments` starts with the library and the list of values.
static int start(Call *call, PyObject *const *arguments, Py_ssize_t count, Py_ssize_t wanted) {
  call->slots = NULL;
  call->count = 0;
  call->cuda_device = -1;
  call->stream = NULL;
  *call->message = 0;
  if (count != wanted) return PyErr_BadArgument() - 1;
  call->library = PyCapsule_GetPointer(arguments[0], capsule_name);
  if (!call->library) return -1;
  const struct halide_filter_metadata_t *metadata = call->library->metadata;
  int slots = metadata->num_arguments - call->library->first;
  if (PyList_Size(arguments[1]) != slots) return PyErr_BadArgument() - 1;
  call->slots = calloc(1, slots * sizeof(Slot) + harness_bytes(metadata));
  if (!call->slots) {
    PyErr_NoMemory();
    return -1;
  }
  harness_init(&call->harness, metadata, call->library->run, call->library->answers_queries,
               call->slots + slots);
  HarnessArg *args = call->harness.args.items;
  if (call->library->first) args->scalar.u.handle = call;
  call->count = slots;
  int code = 0;
  for (int i = 0; i < slots && !code; i++) {
    call->slots[i].arg = &args[call->library->first + i];
    code = read_argument(call, &call->slots[i], PyList_GetItem(arguments[1], i));
  }
  return code;
}

static PyObject *finish(Call *call, int code, PyObject *result) {
  for (int i = 0; i < call->count; i++) PyBuffer_Release(&call->slots[i].view);
  free(call->slots);
  if (code && !PyErr_Occurred()) raise_error(call, code);
  return result;
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  Call call;
  int code = start(&call, arguments, count, 4);
  if (!code) call.stream = PyLong_AsVoidPtr(arguments[2]);
  if (PyErr_Occurred()) code = -1;
  if (!code) {
    PyThreadState *state = PyEval_SaveThread();
    code = call_run(&call, arguments[3] == Py_True);
    PyEval_RestoreThread(state);
  }
  return finish(&call, code, code ? NULL : Py_NewRef(Py_None));
}

static PyObject *layout_of(const Slot *slot) {
  int axes = slot->arg->buffer.dimensions;
  PyObject *layout = PyTuple_New(3);
  for (int field = 0; layout && field < 3; field++) {
    PyObject *tuple = PyTuple_New(axes);
    for (int d = 0; tuple && d < axes; d++) {
      halide_dimension_t dim = slot->arg->answer[d];
      PyObject *number = PyLong_FromLong((long[]){dim.min, dim.extent, dim.stride}[field]);
      if (!number || PyTuple_SetItem(tuple, axes - 1 - d, number)) Py_CLEAR(tuple);
    }
    if (!tuple || PyTuple_SetItem(layout, field, tuple)) Py_CLEAR(layout);
  }
  return layout;
}

static PyObject *finish_with_layouts(Call *call, int code) {
  PyObject *layouts = code ? NULL : PyList_New(call->count);
  for (int i = 0; layouts && i < call->count; i++) {
    PyObject *layout = layout_of(&call->slots[i]);
    if (!layout || PyList_SetItem(layouts, i, layout)) Py_CLEAR(layouts);
  }
  return finish(call, code, layouts);
}

static PyObject *lay_out(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  Call call;
  int code = start(&call, arguments, count, 2);
  return finish_with_layouts(&call, code ? code : call_lay_out(&call));
}

static PyObject *query(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  Call call;
  int code = start(&call, arguments, count, 3);
  if (!code) {
    code = call_choose_shapes(&call);
    if (code == halide_error_code_buffer_extents_too_large && arguments[2] == Py_True) {
      vec_each (a, call.harness.args) memcpy(a->answer, a->dim, sizeof a->dim);
      code = 0;
    }
  }
  return finish_with_layouts(&call, code);
}

PyMODINIT_FUNC PyInit__native(void) {
  static PyMethodDef functions[] = {
      {"open_library", open_library, METH_VARARGS},
      {"target", target, METH_O},
      {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL},
      {"query", (PyCFunction)(void (*)(void))query, METH_FASTCALL},
      {"lay_out", (PyCFunction)(void (*)(void))lay_out, METH_FASTCALL},
      {"link", link_objects, METH_VARARGS},
      {"address", linked_address, METH_VARARGS},
      {0},
  };
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "weft._native", NULL, -1, functions};
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "VERSION", WEFT_VERSION)) Py_CLEAR(module);
  return module;
}
