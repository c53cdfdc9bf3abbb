// Reads and updates schedule files. Each block that Weft writes is followed by a comment with its
// checksum, which an edit breaks.
#include "compiler/driver/schedule_file.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

typedef struct Block {
  const char *kind;
  const char *start, *end; // From `schedule` to the brace.
  const char *rest;        // After its checksum, if that is there and right; else `end`.
} Block;

typedef struct ScheduleFile {
  const char *path;
  Text text;
  Vec(Block) blocks;
  int user_parts; // Blocks with no valid checksum, and comments outside blocks.
} ScheduleFile;

static size_t length_of(const Block *b) { return (size_t)(b->end - b->start); }

// FNV-1a. It skips carriage returns, which Git may add or remove.
const char *checksum_comment(Arena *arena, const char *text, size_t length) {
  uint32_t hash = 2166136261U;
  for (const char *c = text; c < text + length; c++)
    if (*c != '\r') hash = (hash ^ (uint8_t)*c) * 16777619U;
  return arena_format(arena, " # Written by Weft, and kept if you edit it. Checksum %08x", hash);
}

// Past the brace that closes the first one, or null.
static const char *block_end(const char *at) {
  for (int depth = 0; *at; at++) {
    if (*at == '#')
      at += strcspn(at, "\r\n") - 1;
    else if (*at == '{')
      depth++;
    else if (*at == '}' && --depth <= 0)
      return at + 1;
    else if (*at == '"')
      for (at++; *at != '"'; at += 1 + (*at == '\\' && at[1]))
        if (!*at) return NULL;
  }
  return NULL;
}

// False if no block starts there.
static bool read_block(Arena *arena, const char *at, Block *b) {
  if (!starts_with(at, "schedule") || !isspace((unsigned char)at[strlen("schedule")])) return false;
  const char *kind = at + strlen("schedule");
  kind += strspn(kind, " \t\r\n");
  *b = (Block){arena_string(arena, kind, strcspn(kind, " \t\r\n{#")), at, block_end(kind)};
  if (!b->end) return false;
  const char *mark = checksum_comment(arena, b->start, length_of(b));
  b->rest = b->end + (starts_with(b->end, mark) ? strlen(mark) : 0);
  return true;
}

static bool read_file(ScheduleFile *f, const char *path, Text *problem) {
  Arena *arena = problem->arena;
  *f = (ScheduleFile){path, {arena}};
  if (!file_read_old(path, &f->text, problem)) return false;
  const char *at = text_string(&f->text), *end = at + f->text.length;
  if (starts_with(at, "\xef\xbb\xbf")) at += 3;
  while ((at += strspn(at, " \t\r\n;")) < end) {
    Block b;
    if (*at == '#') {
      f->user_parts++;
      at += strcspn(at, "\r\n");
    } else if (read_block(arena, at, &b)) {
      f->user_parts += b.rest == b.end;
      vec_push(arena, &f->blocks, b);
      at = b.rest;
    } else {
      return refuse_foreign_file(path, problem);
    }
  }
  return true;
}

static const Block *find_block(const ScheduleFile *f, const char *kind) {
  vec_each (b, f->blocks)
    if (!strcmp(b->kind, kind)) return b;
  return NULL;
}

static const char *kind_for(const Target *target) { return target_has_gpu(target) ? "gpu" : "cpu"; }

// Weft 0.1.0 wrote one block, in this layout, and no checksum. A person may have done the same.
static bool may_be_from_0_1_0(const ScheduleFile *f, const Block *b) {
  const char *line = b->start + strlen("schedule cpu {\n");
  if (f->user_parts > 1 || !starts_with(b->start + strlen("schedule cpu"), " {\n")) return false;
  for (; line < b->end - 1; line += strcspn(line, "\n") + 1) {
    const char *text = line + strspn(line, " ");
    if (text - line < 2 || (*text != '#' && text[strcspn(text, "#\r\n")] != '\n')) return false;
  }
  return line == b->end - 1;
}

static bool may_replace(const ScheduleFile *f, const Block *b, Text *problem) {
  if (!b || b->rest != b->end || may_be_from_0_1_0(f, b)) return true;
  text_format(problem,
              "cannot write %s: its `schedule %s` was written or edited by hand; delete that, or "
              "choose another place with -o",
              f->path, b->kind);
  return false;
}

bool schedule_file_add(const char *path, const char *block, NewFiles *files, Text *problem) {
  Arena *arena = problem->arena;
  ScheduleFile f;
  Block new = {0};
  if (!read_file(&f, path, problem) || !read_block(arena, block, &new)) return false;
  const Block *old = find_block(&f, new.kind);
  Text text = f.text;
  if (!old || length_of(old) != length_of(&new) || memcmp(old->start, block, length_of(old))) {
    if (!may_replace(&f, old, problem)) return false;
    if (old && old->rest == old->end)
      keep_a_copy(path, &f.text, "had no checksum to show that Weft wrote it", files);
    text = (Text){arena};
    text_append(&text, text_string(&f.text),
                old ? (size_t)(old->start - f.text.bytes) : f.text.length);
    if (!old && text.length) text_add(&text, "\n");
    text_append(&text, block, length_of(&new));
    text_add(&text, checksum_comment(arena, new.start, length_of(&new)));
    text_add(&text, old ? old->rest : "\n");
  }
  vec_push(arena, files, {path, text.bytes, text.length});
  return true;
}

bool schedule_file_accepts(const char *path, const Target *target, Text *problem) {
  ScheduleFile f;
  if (!read_file(&f, path, problem)) return false;
  const char *device = target_has(target, FEATURE_CUDA) ? "cuda" : "vulkan";
  if (!target_has_gpu(target) || !find_block(&f, device))
    return may_replace(&f, find_block(&f, kind_for(target)), problem);
  text_format(problem,
              "cannot write %s: its `schedule %s` would be used in place of the result; delete "
              "that, or choose another place with -o",
              path, device);
  return false;
}

const char *schedule_file_block(const char *path, const Target *target, Text *problem) {
  ScheduleFile f;
  if (!read_file(&f, path, problem)) return NULL;
  const Block *b = find_block(&f, kind_for(target));
  if (!b) text_format(problem, "%s has no `schedule %s`", path, kind_for(target));
  return b ? arena_string(problem->arena, b->start, length_of(b)) : NULL;
}
