// Merges ELF objects into one: lays sections of the same name end to end, resolves symbols by name,
// and leaves every relocation for the real linker.
//
// LLVM has nothing that does this. Linking its modules instead would generate all the code on one
// thread, and the runtime's again each time, which takes longer than most pipelines do.
#include "backends/object/elf_merge.h"

#include "backends/object/elf_reader.h"

#include <string.h>

enum { SHT_LLVM_ADDRSIG = 0x6fff4c03, TABLE_ALIGNMENT = 8 };

// An input, and where its pieces went.
typedef struct Object {
  ElfFile file;
  struct Section **outputs;        // For each section; null if it is dropped.
  uint64_t *offsets;               // For each section, within that output.
  struct Definition **definitions; // For each symbol.
} Object;

typedef struct Definition {
  const char *name;
  Elf64_Sym symbol;
  int index; // In the merged table.
} Definition;

typedef struct Section {
  const char *name;
  Elf64_Shdr header;
  Text contents, relocations;
  Definition *start; // Its section symbol.
  int index;
} Section;

typedef struct Merger {
  Ir *ir;
  Vec(Section *) sections;
  Vec(Definition *) definitions;
  Definition **globals; // An open hash table.
  size_t global_slots;
} Merger;

static bool is_local(const Elf64_Sym *s) { return ELF64_ST_BIND(s->st_info) == STB_LOCAL; }
static bool is_weak(const Elf64_Sym *s) { return ELF64_ST_BIND(s->st_info) == STB_WEAK; }
static void set_binding(Elf64_Sym *s, int binding) {
  s->st_info = (unsigned char)ELF64_ST_INFO(binding, ELF64_ST_TYPE(s->st_info));
}

static Definition *add_definition(Merger *m, const char *name, Elf64_Sym symbol) {
  Definition *d = ir_new(m->ir, Definition);
  *d = (Definition){name, symbol};
  ir_push(m->ir, &m->definitions, d);
  return d;
}

static uint64_t round_up(uint64_t value, uint64_t step) {
  return step > 1 ? (value + step - 1) / step * step : value;
}

static void pad_to(Text *text, size_t length) {
  while (text->length < length) text_append(text, "", 1);
}

static Section *find_section(Merger *m, const char *name, const Elf64_Shdr *like) {
  // Groups are dissolved: only the sanitizer makes them, and what they hold is local.
  uint64_t flags = like->sh_flags & ~(uint64_t)(SHF_GROUP | SHF_LINK_ORDER);
  vec_each (s, m->sections) {
    const Elf64_Shdr *h = &(*s)->header;
    if (h->sh_type == like->sh_type && h->sh_flags == flags && h->sh_entsize == like->sh_entsize &&
        !strcmp((*s)->name, name))
      return *s;
  }
  Section *s = ir_new(m->ir, Section);
  s->name = name;
  s->header =
      (Elf64_Shdr){.sh_type = like->sh_type, .sh_flags = flags, .sh_entsize = like->sh_entsize};
  s->contents.arena = s->relocations.arena = &m->ir->arena;
  s->index = m->sections.count + 1;
  // Each may get a relocation section too, and the symbols and names need one each.
  if (s->index >= SHN_LORESERVE / 2 - 2) ir_bug(m->ir, "an object has too many sections");
  s->start = add_definition(m, "",
                            (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION),
                                        .st_shndx = (Elf64_Section)s->index});
  ir_push(m->ir, &m->sections, s);
  return s;
}

static void merge_sections(Merger *m, Object *o) {
  o->outputs = ir_array(m->ir, Section *, o->file.header->e_shnum);
  o->offsets = ir_array(m->ir, uint64_t, o->file.header->e_shnum);
  const char *names = o->file.bytes + o->file.sections[o->file.header->e_shstrndx].sh_offset;
  for (int i = 1; i < o->file.header->e_shnum; i++) {
    const Elf64_Shdr *in = &o->file.sections[i];
    const char *name = names + in->sh_name;
    unsigned type = in->sh_type;
    if (type == SHT_SYMTAB || type == SHT_STRTAB || type == SHT_RELA || type == SHT_GROUP ||
        type == SHT_LLVM_ADDRSIG)
      continue;
    Section *out = o->outputs[i] = find_section(m, name, in);
    if (in->sh_addralign > out->header.sh_addralign) out->header.sh_addralign = in->sh_addralign;
    // Zeros between unwinding records would read as the end of them.
    uint64_t alignment = strcmp(name, ".eh_frame") ? in->sh_addralign : 1;
    o->offsets[i] = round_up(out->header.sh_size, alignment);
    out->header.sh_size = o->offsets[i] + in->sh_size;
    if (type == SHT_NOBITS) continue;
    pad_to(&out->contents, o->offsets[i]);
    text_append(&out->contents, o->file.bytes + in->sh_offset, in->sh_size);
  }
}

static Definition *merge_global(Merger *m, const char *name, Elf64_Sym symbol) {
  size_t hash = 0;
  for (const char *c = name; *c; c++) hash = hash * 1000003 + (unsigned char)*c;
  size_t at = hash % m->global_slots;
  while (m->globals[at] && strcmp(m->globals[at]->name, name)) at = (at + 1) % m->global_slots;
  Definition *d = m->globals[at];
  if (!d) return m->globals[at] = add_definition(m, name, symbol);
  // A definition replaces a reference, and a strong symbol replaces a weak one.
  bool was_defined = d->symbol.st_shndx != SHN_UNDEF, defines = symbol.st_shndx != SHN_UNDEF;
  if (was_defined == defines ? is_weak(&d->symbol) && !is_weak(&symbol) : defines)
    d->symbol = symbol;
  return d;
}

static void merge_symbols(Merger *m, Object *o, bool is_runtime) {
  o->definitions = ir_array(m->ir, Definition *, o->file.symbol_count);
  for (int i = 1; i < o->file.symbol_count; i++) {
    Elf64_Sym symbol = o->file.symbols[i];
    const char *name = o->file.symbol_names + symbol.st_name;
    int type = ELF64_ST_TYPE(symbol.st_info), section = symbol.st_shndx;
    bool placed = section != SHN_UNDEF && section < SHN_LORESERVE;
    if (type == STT_FILE || (placed && !o->outputs[section])) continue;
    if (type == STT_SECTION) {
      o->definitions[i] = o->outputs[section]->start;
      continue;
    }
    if (placed) {
      symbol.st_value += o->offsets[section];
      symbol.st_shndx = (Elf64_Section)o->outputs[section]->index;
    }
    if (is_local(&symbol)) {
      o->definitions[i] = add_definition(m, name, symbol);
      continue;
    }
    if (placed && is_runtime) set_binding(&symbol, STB_WEAK);
    if (placed && !is_weak(&symbol) && ELF64_ST_VISIBILITY(symbol.st_other) == STV_HIDDEN) {
      set_binding(&symbol, STB_LOCAL);
      symbol.st_other = STV_DEFAULT;
    }
    o->definitions[i] = merge_global(m, name, symbol);
  }
}

static void merge_relocations(const Object *o) {
  for (int i = 1; i < o->file.header->e_shnum; i++) {
    const Elf64_Shdr *in = &o->file.sections[i];
    if (in->sh_type != SHT_RELA || !o->outputs[in->sh_info]) continue;
    const Elf64_Rela *all = (const void *)(o->file.bytes + in->sh_offset);
    for (size_t k = 0; k < in->sh_size / sizeof *all; k++) {
      Elf64_Rela r = all[k];
      size_t target = ELF64_R_SYM(r.r_info);
      r.r_offset += o->offsets[in->sh_info];
      if (ELF64_ST_TYPE(o->file.symbols[target].st_info) == STT_SECTION)
        r.r_addend += (int64_t)o->offsets[o->file.symbols[target].st_shndx];
      r.r_info = ELF64_R_INFO(target ? o->definitions[target]->index : 0, ELF64_R_TYPE(r.r_info));
      text_append(&o->outputs[in->sh_info]->relocations, &r, sizeof r);
    }
  }
}

typedef struct Writer {
  Text file, headers, names, symbols;
  unsigned first_global;
} Writer;

static Elf64_Word add_name(Writer *w, const char *name) {
  if (!*name) return 0;
  size_t at = w->names.length;
  text_append(&w->names, name, strlen(name) + 1);
  return (Elf64_Word)at;
}

static void write_symbols(const Merger *m, Writer *w, bool locals) {
  vec_each (each, m->definitions) {
    Definition *d = *each;
    if (is_local(&d->symbol) != locals) continue;
    d->index = (int)(w->symbols.length / sizeof d->symbol);
    d->symbol.st_name = add_name(w, d->name);
    text_append(&w->symbols, &d->symbol, sizeof d->symbol);
  }
}

static void write_section(Writer *w, const char *name, Elf64_Shdr header, const Text *contents) {
  header.sh_name = add_name(w, name);
  header.sh_offset = round_up(w->file.length, header.sh_addralign);
  pad_to(&w->file, header.sh_offset);
  if (header.sh_type != SHT_NOBITS) header.sh_size = contents->length;
  text_append(&w->file, text_string(contents), contents->length);
  text_append(&w->headers, &header, sizeof header);
}

// The merged sections come first, then the symbols, the relocations and the names.
static Bytes write_file(const Merger *m, Writer *w, Elf64_Ehdr header) {
  Elf64_Word symbols_index = (Elf64_Word)m->sections.count + 1, names_index = symbols_index + 1;
  vec_each (s, m->sections) names_index += (*s)->relocations.length > 0;
  pad_to(&w->file, sizeof header);
  pad_to(&w->headers, sizeof(Elf64_Shdr));
  vec_each (s, m->sections) write_section(w, (*s)->name, (*s)->header, &(*s)->contents);
  write_section(w, ".symtab",
                (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                             .sh_link = names_index,
                             .sh_info = w->first_global,
                             .sh_addralign = TABLE_ALIGNMENT,
                             .sh_entsize = sizeof(Elf64_Sym)},
                &w->symbols);
  vec_each (s, m->sections) {
    if (!(*s)->relocations.length) continue;
    write_section(w, ir_format(m->ir, ".rela%s", (*s)->name),
                  (Elf64_Shdr){.sh_type = SHT_RELA,
                               .sh_flags = SHF_INFO_LINK,
                               .sh_link = symbols_index,
                               .sh_info = (Elf64_Word)(*s)->index,
                               .sh_addralign = TABLE_ALIGNMENT,
                               .sh_entsize = sizeof(Elf64_Rela)},
                  &(*s)->relocations);
  }
  write_section(w, ".strtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1}, &w->names);
  header.e_shoff = round_up(w->file.length, TABLE_ALIGNMENT);
  header.e_shnum = (Elf64_Half)(names_index + 1);
  header.e_shstrndx = (Elf64_Half)names_index;
  pad_to(&w->file, header.e_shoff);
  text_append(&w->file, w->headers.bytes, w->headers.length);
  memcpy(w->file.bytes, &header, sizeof header);
  return bytes_of_text(&w->file);
}

Bytes elf_merge(Ir *ir, BytesList objects, int pipeline_count) {
  Merger m = {ir, .global_slots = 1};
  Object *all = ir_array(ir, Object, objects.count);
  for (int i = 0; i < objects.count; i++) {
    all[i].file = elf_read(objects.items[i]);
    m.global_slots += 2 * (size_t)all[i].file.symbol_count;
  }
  m.globals = ir_array(ir, Definition *, m.global_slots);
  for (int i = 0; i < objects.count; i++) {
    merge_sections(&m, &all[i]);
    merge_symbols(&m, &all[i], i >= pipeline_count);
  }

  Writer w = {{&ir->arena}, {&ir->arena}, {&ir->arena}, {&ir->arena}};
  pad_to(&w.names, 1);
  pad_to(&w.symbols, sizeof(Elf64_Sym));
  write_symbols(&m, &w, true);
  w.first_global = (unsigned)(w.symbols.length / sizeof(Elf64_Sym));
  write_symbols(&m, &w, false);
  for (int i = 0; i < objects.count; i++) merge_relocations(&all[i]);
  return write_file(&m, &w, *all[0].file.header);
}
