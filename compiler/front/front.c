// Loads a file and its imports, applies the command line's options, and picks the pipeline.
#include "compiler/front/elaborate.h"

#include "ir/support/spelling.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

typedef struct File {
  const Source *source;
  dev_t device;
  ino_t inode;   // 0 for text from memory.
  Scope *scope;  // Its parent holds what it imports.
  bool finished; // Importing an unfinished file closes a cycle.
  Vec(Closure) pipelines;
} File;

typedef struct Loader {
  Front front;
  FrontResult result;
  Scope *builtins;
  Vec(File *) files;
  bool lacks_import;
  int depth;
} Loader;

#define bad_command(l, ...)                                                                        \
  ((l)->result.status = FRONT_BAD_COMMAND, (l)->front.reader.stopped = true,                       \
   ir_error((l)->front.ir, (Pos){0}, __VA_ARGS__))

static File *load(Loader *l, const Source *source, bool from_disk);

// Null if it cannot be read.
static const Source *read_file(Loader *l, const char *path) {
  const Source *source = source_read(&l->front.reader, path);
  if (source) ir_push(l->front.ir, &l->result.files, source->path);
  return source;
}

static const char *find_import(Loader *l, const Node *node, struct stat *found) {
  Ir *ir = l->front.ir;
  const FrontOptions *options = l->front.options;
  const char *importer = node->pos.source->path, *slash = strrchr(importer, '/');
  bool absolute = node->name[0] == '/';
  for (int i = -1; i < (absolute ? 0 : options->include_count); i++) {
    const char *path =
        i >= 0 ? ir_format(ir, "%s/%s", options->include_folders[i], node->name)
               : ir_format(ir, "%.*s%s", slash && !absolute ? (int)(slash + 1 - importer) : 0,
                           importer, node->name);
    // Only a plain file is sure to come to an end without waiting.
    if (!stat(path, found) && S_ISREG(found->st_mode)) return path;
  }
  ir_error(ir, node->pos, "cannot find \"%.300s\" beside this file%s", node->name,
           !strchr(node->name, '.') ? "; the path includes its ending, such as .weft"
           : options->include_count ? " or in the -I folders"
                                    : "; give its folder with -I");
}

static const File *load_import(Loader *l, const Node *node) {
  Ir *ir = l->front.ir;
  struct stat found;
  const char *path = find_import(l, node, &found);
  vec_each (file, l->files) {
    if ((*file)->inode != found.st_ino || (*file)->device != found.st_dev) continue;
    if (!(*file)->finished)
      ir_error(ir, node->pos, "imports form a cycle: \"%s\" is importing this file already", path);
    return *file;
  }
  if (l->depth > MAX_IMPORT_DEPTH)
    ir_limit(ir, node->pos, "imports are nested deeper than the limit of %d", MAX_IMPORT_DEPTH);
  if (l->files.count >= MAX_FILES)
    ir_limit(ir, node->pos, "there are more than the limit of %d files", MAX_FILES);
  const Source *source = read_file(l, path);
  if (!source) ir_error(ir, node->pos, "cannot read \"%s\": %s", path, strerror(errno));
  return load(l, source, true);
}

static void run_import(Loader *l, File *file, const Node *node) {
  Front *f = &l->front;
  Scope *imported = file->scope->parent;
  for (const Binding *b = load_import(l, node)->scope->last; b; b = b->previous) {
    spend_steps(f, node->pos, 1);
    const Binding *old = scope_own(imported, b->name);
    if (b->role || (old && old->pos.source == b->pos.source)) continue;
    if (old)
      ir_error(f->ir, node->pos, "'%s' is defined both in \"%s\" and in \"%s\"", b->name,
               old->pos.source->path, b->pos.source->path);
    scope_set(f, imported, b->name, b->pos, b->value);
  }
}

static Value parse_number(Loader *l, const OptionSetting *setting) {
  const char *text = setting->value, *problem = NULL;
  int sign = *text == '-' ? -1 : 1;
  text += *text == '-' || *text == '+';
  Token token;
  size_t length = lex_number(text, &token, &problem);
  if (!length || text[length])
    bad_command(l, "the option '%s' takes a number, not '%s'", setting->name, setting->value);
  return token.kind == TOKEN_REAL ? value_real(sign * token.real)
                                  : value_integer(sign * (Int128)token.integer);
}

// A setting is read as the same kind of thing as the default.
static Value parse_setting(Loader *l, const OptionSetting *setting, Value usual, Pos pos) {
  Front *f = &l->front;
  const char *text = setting->value;
  if (usual.kind == VALUE_STRING)
    return (Value){VALUE_STRING, .string = ir_format(f->ir, "%s", text)};
  if (usual.kind == VALUE_TYPE) {
    const Binding *type = scope_own(l->builtins, intern_name(&f->reader, text, strlen(text)));
    if (!type || type->value.kind != VALUE_TYPE)
      bad_command(l, "the option '%s' takes a type such as u8 or f32, not '%s'", setting->name,
                  text);
    return type->value;
  }
  if (usual.kind == VALUE_EXPR && type_is_bool(usual.expr->type)) {
    bool on = !strcmp(text, "true") || !strcmp(text, "1");
    if (!on && strcmp(text, "false") != 0 && strcmp(text, "0") != 0)
      bad_command(l, "the option '%s' takes true or false, not '%s'", setting->name, text);
    return value_of(expr_bool(f->ir, on));
  }
  Value number = parse_number(l, setting);
  if (usual.kind == VALUE_EXPR) return value_of(convert_value(f, number, usual.expr->type, pos));
  // `sigma=2` must not turn the divisions by an `option sigma = 1.5` into integer ones.
  if (usual.kind == VALUE_REAL && number.kind == VALUE_INTEGER)
    return value_real((double)number.integer);
  return number;
}

static void run_option(Loader *l, File *file, const Node *node) {
  Front *f = &l->front;
  Pos pos = node_start(node->a);
  Value value = elaborate(f, node->a, file->scope);
  if (value.kind == VALUE_EXPR) value.expr = refold(f, value.expr, &(Map){0}, true, pos);
  if (value.kind == VALUE_EXPR
          ? !expr_is_const(value.expr)
          : !is_literal(value) && value.kind != VALUE_TYPE && value.kind != VALUE_STRING)
    ir_error(f->ir, pos, "an option is a constant number, a bool, a type or a string");
  Value usual = value;
  for (int i = 0; l->depth == 1 && i < f->options->setting_count; i++)
    if (!strcmp(f->options->settings[i].name, node->name))
      value = parse_setting(l, &f->options->settings[i], usual, pos);
  scope_declare(f, file->scope, node->name, node->pos, value)->role = "an option";
  if (l->depth == 1) ir_push(f->ir, &l->result.option_names, node->name);
}

typedef struct Item {
  Loader *l;
  File *file;
  const Node *node;
} Item;

static void run_item(void *data) {
  const Item *item = data;
  Front *f = &item->l->front;
  File *file = item->file;
  const Node *node = item->node;
  Closure closure = {node, scope_snapshot(f, file->scope)};
  switch (node->kind) {
  case NODE_IMPORT: run_import(item->l, file, node); break;
  case NODE_OPTION: run_option(item->l, file, node); break;
  case NODE_PIPELINE: ir_push(f->ir, &file->pipelines, closure); break;
  case NODE_SCHEDULE:
    ir_error(f->ir, node->pos,
             "a schedule goes inside its pipeline's braces, or in a file given with --schedule");
  case NODE_BROKEN: diag_escape(&f->ir->diag);
  default:
    if (node->kind == NODE_EXTERN) declare_extern(f, node, closure.scope);
    scope_declare(
        f, file->scope, node->name, node->pos,
        (Value){VALUE_MACRO, .closure = arena_copy(&f->ir->arena, &closure, sizeof closure)});
  }
}

static File *load(Loader *l, const Source *source, bool from_disk) {
  Front *f = &l->front;
  File *file = ir_new(f->ir, File);
  struct stat found = {0};
  if (from_disk) (void)stat(source->path, &found);
  *file = (File){source, found.st_dev, found.st_ino, scope_new(f, scope_new(f, l->builtins))};
  ir_push(f->ir, &l->files, file);
  const Node *items = parse_file(&f->reader, source);
  int depth = ++l->depth;
  vec_each (node, items->list) {
    if (try_or_recover(&f->reader, run_item, &(Item){l, file, *node})) continue;
    l->depth = depth;
    f->depth = f->expansions.count = 0;
    // After a failed import, every name that it should have defined would be one more error.
    if ((*node)->kind == NODE_IMPORT ||
        ((*node)->kind == NODE_BROKEN && (*node)->op == TOKEN_IMPORT))
      l->lacks_import = true;
    else if ((*node)->name && (*node)->kind != NODE_SCHEDULE &&
             !scope_own(file->scope, (*node)->name))
      scope_set(f, file->scope, (*node)->name, (*node)->pos, (Value){VALUE_BROKEN});
  }
  l->depth--;
  file->finished = true;
  return file;
}

static void check_settings(Loader *l, const File *file) {
  Front *f = &l->front;
  for (int i = 0; i < f->options->setting_count && !f->options->has_other_settings; i++) {
    const char *name = f->options->settings[i].name;
    const Binding *option = scope_own(file->scope, intern_name(&f->reader, name, strlen(name)));
    if (option && option->role) continue;
    Spelling spelling = {name};
    spelling_offer(&spelling, "target");
    for (const Binding *b = file->scope->last; b; b = b->previous)
      if (b->role) spelling_offer(&spelling, b->name);
    bad_command(l, "%s has no option '%s'%s", file->source->path, name,
                spelling_hint(&f->ir->arena, &spelling));
  }
}

static const Closure *pick_pipeline(Loader *l, const File *file) {
  Front *f = &l->front;
  const char *wanted = f->options->pipeline;
  const Closure *picked = NULL;
  Scope *seen = scope_new(f, NULL);
  Text names = {&f->ir->arena};
  vec_each (pipeline, file->pipelines) {
    const Node *node = pipeline->node;
    scope_declare(f, seen, node->name, node->pos, value_integer(0));
    if (wanted ? !strcmp(wanted, node->name) : file->pipelines.count == 1) picked = pipeline;
    if (seen->count <= MAX_ERRORS)
      text_format(&names, "%s%s", names.length ? ", " : "", node->name);
  }
  if (picked) return picked;
  if (has_errors(f)) diag_escape(&f->ir->diag);
  if (!file->pipelines.count)
    ir_error(f->ir, ((Pos){file->source, 0, 1}), "this file has no pipeline to compile");
  if (wanted)
    bad_command(l, "%s has no pipeline '%s'; it has: %s", file->source->path, wanted,
                text_string(&names));
  bad_command(l, "%s has several pipelines, so pick one with -g: %s", file->source->path,
              text_string(&names));
}

static const Source *open_named(Loader *l, const char *path, const char *text, size_t length) {
  if (text) return source_from(&l->front.reader, path, text, length);
  const Source *source = read_file(l, path);
  if (!source) bad_command(l, "cannot read %s: %s", path, strerror(errno));
  return source;
}

static void run_schedule_file(Loader *l, Scope *scope) {
  Front *f = &l->front;
  const char *text = f->options->schedule_text, *path = f->options->schedule_path;
  const Source *source = open_named(l, path ? path : "schedule", text, text ? strlen(text) : 0);
  NodeList items = parse_file(&f->reader, source)->list;
  if (has_errors(f)) return;
  vec_each (item, items)
    if ((*item)->kind != NODE_SCHEDULE)
      ir_error(f->ir, (*item)->pos, "a file given with --schedule holds only 'schedule' blocks");
  if (!run_schedule(f, items, scope))
    ir_error(f->ir, ((Pos){source, 0, 1}), "this file has no 'schedule %s' for the target",
             target_has_gpu(f->options->target) ? "gpu" : "cpu");
}

static void run(void *data) {
  Loader *l = data;
  Front *f = &l->front;
  const FrontOptions *options = f->options;
  f->strict = target_has(options->target, FEATURE_STRICT_FLOAT);
  l->builtins = builtin_scope(f);
  const Source *source = open_named(l, options->path, options->text, options->text_length);
  const File *file = load(l, source, !options->text);
  if (l->lacks_import) return;
  if (!has_errors(f)) check_settings(l, file);
  const Closure *pipeline = pick_pipeline(l, file);
  Scope *scope = elaborate_pipeline(f, pipeline->node, pipeline->scope);
  if (has_errors(f) || options->schedule == SCHEDULE_IGNORED) return;
  if (options->schedule_path || options->schedule_text)
    run_schedule_file(l, scope);
  else
    run_schedule(f, pipeline->node->b->list, scope);
}

FrontResult front_load(Ir *ir, const FrontOptions *options) {
  Loader l = {{ir, {ir, .first_error = ir->diag.errors}, options}};
  if (diag_try(&ir->diag, run, &l) && !has_errors(&l.front))
    l.result.pipeline = l.front.pipeline;
  else if (l.result.status == FRONT_OK)
    l.result.status = FRONT_BAD_SOURCE;
  return l.result;
}
