// Links a library's objects into this process, so that calling them takes no C toolchain.
//
// Nothing is ever unloaded, since the runtime's threads and devices refer to the code. Holding the
// GIL keeps other threads out of the linker.
#include "compiler/integration/python/native.h"

#include "backends/llvm/jit.h"

static const char capsule_name[] = "weft.linked";

static PyObject *raise_problem(const Text *problem) {
  const char *text = text_string(problem);
  return PyErr_Format(PyExc_ValueError, "%s",
                      arena_string(problem->arena, text, strcspn(text, "\n")));
}

PyObject *link_objects(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *list = NULL, *parent = NULL;
  if (!PyArg_ParseTuple(arguments, "O!O", &PyList_Type, &list, &parent)) return NULL;
  JitOptions options = {.is_permanent = true};
  if (parent != Py_None) options.parent = PyCapsule_GetPointer(parent, capsule_name);
  Arena arena = {0};
  BytesList objects = {0};
  for (Py_ssize_t i = 0; i < PyList_Size(list) && !PyErr_Occurred(); i++) {
    char *data = NULL;
    Py_ssize_t length = 0;
    if (!PyBytes_AsStringAndSize(PyList_GetItem(list, i), &data, &length))
      vec_push(&arena, &objects, (Bytes){data, (size_t)length});
  }
  PyObject *result = NULL;
  if (!PyErr_Occurred()) {
    Text problem = {&arena};
    Jit *jit = jit_create(objects, options, &problem);
    result = jit ? PyCapsule_New(jit, capsule_name, NULL) : raise_problem(&problem);
  }
  arena_release(&arena);
  return result;
}

PyObject *linked_address(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *capsule = NULL;
  const char *name = NULL;
  if (!PyArg_ParseTuple(arguments, "Os", &capsule, &name)) return NULL;
  Jit *jit = PyCapsule_GetPointer(capsule, capsule_name);
  if (!jit) return NULL;
  Arena arena = {0};
  Text problem = {&arena};
  void *address = jit_symbol(jit, name, &problem);
  PyObject *result = address ? PyLong_FromVoidPtr(address) : raise_problem(&problem);
  arena_release(&arena);
  return result;
}
