// Moves data between files and the pipeline's buffers, matching up their dimensions.
#include "compiler/files.h"
#include "compiler/runner/internal.h"
#include "compiler/runner/pixels.h"

static bool is_few(int32_t extent) { return extent >= 1 && extent <= IMAGE_CHANNELS; }

// Metadata has no names for dimensions, so [c = 3, x, y] is told from [x, y, c] by its extents.
static bool has_channels_first(const Slot *s) {
  return s->declared->dimensions >= IMAGE_DIMENSIONS && is_few(arg_typical(s->arg, 0)) &&
         !is_few(arg_typical(s->arg, 2));
}

// Which of the buffer's dimensions is that one of an image.
static int dimension_for(const Slot *s, int of_image) {
  return has_channels_first(s) ? (of_image + 1) % IMAGE_DIMENSIONS : of_image;
}

// The buffer with an image's dimensions. False if it has further ones that are not of extent 1.
static bool view_as_image(const Slot *s, Array *view) {
  Array array = arg_array(s->arg);
  if (!array_set_dimensions(&array, IMAGE_DIMENSIONS)) return false;
  *view = array;
  for (int d = 0; d < IMAGE_DIMENSIONS; d++) {
    view->extent[d] = array.extent[dimension_for(s, d)];
    view->stride[d] = array.stride[dimension_for(s, d)];
  }
  return true;
}

static _Noreturn void cannot_read(Runner *r, const Slot *s, const char *problem) {
  runner_fail(r, RUNNER_FAILED, "cannot read %s for %s: %s", s->source, runner_declaration(r, s),
              problem);
}

static void warn_of_losses(const Slot *s, bool is_reading, const Losses *losses) {
  const char *name = s->declared->name, *path = is_reading ? s->source : s->destination;
  if (losses->colour) runner_warn("%s: %s has no colour, so it gets the luma", path, name);
  if (losses->alpha)
    runner_warn("%s: the transparency is dropped, as %s has no alpha", path,
                is_reading ? name : "JPEG");
  if (losses->colour_space)
    runner_warn(
        "%s: the input's colour space cannot be stated in this file, so it may look different",
        path);
  if (losses->clamped)
    runner_warn("%s: %s is clamped to 0 to 1, which changes %lld of its values", path, name,
                (long long)losses->clamped);
}

static Array shape_for_image(const Slot *s) {
  Array image = s->file.array, shape = image;
  int32_t wanted = s->declared->dimensions < IMAGE_DIMENSIONS
                       ? 1
                       : arg_typical(s->arg, dimension_for(s, IMAGE_CHANNEL));
  if (is_few(wanted)) image.extent[IMAGE_CHANNEL] = wanted;
  for (int d = 0; d < IMAGE_DIMENSIONS; d++) shape.extent[dimension_for(s, d)] = image.extent[d];
  return shape;
}

// NumPy's images are usually (height, width, channels), which is [c, x, y] here.
static void warn_if_channels_differ(Runner *r, const Slot *s, const Array *a) {
  bool looks_interleaved = a->dimensions == IMAGE_DIMENSIONS && a->extent[0] >= 3 &&
                           is_few(a->extent[0]) && a->extent[2] > IMAGE_CHANNELS;
  if (!looks_interleaved || is_few(arg_typical(s->arg, 0)) ||
      arg_typical(s->arg, 2) > IMAGE_CHANNELS)
    return;
  runner_warn("%s: its shape (%d, %d, %d) makes %s %s, as NumPy's last axis is the first "
              "dimension; for [x, y, c] save a.transpose(2, 0, 1), or for [c, x, y] declare c ~ %d",
              s->source, a->extent[2], a->extent[1], a->extent[0], s->declared->name,
              array_shape_text(&r->arena, a), a->extent[0]);
}

static bool writes_an_image(const Runner *r) {
  vec_each (s, r->slots)
    if (s->destination && format_for_name(s->destination) != FORMAT_NPY) return true;
  return false;
}

static void note_colour(Runner *r, const Slot *s) {
  if (!colour_is_stated(&s->file.colour) || !writes_an_image(r)) return;
  if (!r->colour_source) {
    r->colour_source = s;
    r->colour = colour_copy(&r->arena, &s->file.colour);
  } else if (!colour_equal(&r->colour, &s->file.colour)) {
    runner_warn("%s: its colour space is not that of %s, which the outputs get", s->source,
                r->colour_source->source);
  }
}

void runner_read_inputs(Runner *r) {
  vec_each (s, r->slots) {
    if (!s->source) continue;
    const char *problem = format_read(&r->files, s->source, &s->file);
    if (problem) cannot_read(r, s, problem);
    if (s->file.warning) runner_warn("%s: %s", s->source, s->file.warning);
    note_colour(r, s);
    bool is_image = s->file.format != FORMAT_NPY;
    Array shape = is_image ? shape_for_image(s) : s->file.array;
    if (!array_set_dimensions(&shape, s->declared->dimensions))
      cannot_read(r, s,
                  arena_format(&r->arena, "it is %s, which is too many dimensions",
                               array_shape_text(&r->arena, &s->file.array)));
    for (int d = 0; d < shape.dimensions; d++) s->arg->dim[d].extent = shape.extent[d];
    s->arg->given_extents = shape.dimensions;
    if (!is_image) warn_if_channels_differ(r, s, &shape);
  }
}

static void convert_input(Runner *r, Slot *s) {
  Losses losses = {0};
  Array view = arg_array(s->arg);
  const char *problem;
  if (s->file.format == FORMAT_NPY) {
    problem = array_copy(&r->arena, &s->file.array, &view);
  } else {
    view_as_image(s, &view);
    problem = pixels_from_image(&r->files, &s->file.array, &view, &losses);
  }
  if (problem) cannot_read(r, s, problem);
  warn_of_losses(s, true, &losses);
}

void runner_fill_inputs(Runner *r) {
  uint64_t seed = 0;
  vec_each (s, r->slots) {
    if (!slot_is_read(s)) continue;
    seed++;
    s->arg->is_made_up = !s->source;
    Array array = arg_array(s->arg);
    if (s->source)
      convert_input(r, s);
    else
      array_fill_with_noise(&array, seed);
  }
  arena_release(&r->files);
}

static bool names_same_file(Runner *r, const char *optional, const char *path) {
  return optional && is_same_file(&r->arena, optional, path);
}

void runner_check_paths(Runner *r) {
  vec_each (s, r->slots) {
    if (!s->destination) continue;
    if (!format_for_name(s->destination))
      runner_fail(r, RUNNER_MISUSED, "cannot write %s: its name must end in .png, .jpg or .npy",
                  s->destination);
    Text problem = {&r->arena};
    if (!spares_sources(s->destination, r->job->sources, &problem))
      runner_fail(r, RUNNER_MISUSED, "%s", text_string(&problem));
    vec_each (other, r->slots)
      if (names_same_file(r, other->source, s->destination) ||
          (other < s && names_same_file(r, other->destination, s->destination)))
        runner_fail(r, RUNNER_MISUSED, "cannot write %s to %s: that is the file for %s",
                    s->declared->name, s->destination, other->declared->name);
  }
}

static Text encode_output(Runner *r, const Slot *s) {
  Format format = format_for_name(s->destination);
  Text file = {&r->arena};
  Losses losses = {0};
  Array array = arg_array(s->arg), view;
  const char *problem = NULL;
  if (format == FORMAT_NPY)
    npy_encode(&array, &file);
  else if (view_as_image(s, &view))
    problem = pixels_to_file(&view, r->colour, format, &file, &losses);
  else
    problem = "an image has at most three dimensions; write a .npy";
  if (problem)
    runner_fail(r, RUNNER_FAILED, "cannot write %s (%s) to %s: %s", s->declared->name,
                array_shape_text(&r->arena, &array), s->destination, problem);
  warn_of_losses(s, false, &losses);
  return file;
}

void runner_save_outputs(Runner *r) {
  NewFiles files = {0};
  vec_each (s, r->slots) {
    if (!s->destination) continue;
    Text file = encode_output(r, s);
    vec_push(&r->arena, &files, {s->destination, file.bytes, file.length});
  }
  Text problem = {&r->arena};
  if (!files_save(files.items, files.count, &problem))
    runner_fail(r, RUNNER_FAILED, "%s", text_string(&problem));
}
