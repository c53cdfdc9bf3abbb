// Lists a pipeline's C arguments, and keeps its function's name clear of those that C has taken.
#include "backends/interface/signature.h"

#include "backends/interface/mangle.h"
#include "backends/object/bundled_runtime.h"
#include "backends/object/symbols.h"

#include <ctype.h>
#include <string.h>

// A function with one of these names would not compile, or would replace the C library's.
static const char keywords[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl concept const const_cast consteval constexpr constinit continue "
    "decltype default delete do double dynamic_cast else enum explicit export extern false float "
    "for friend goto if inline int linux long main mutable namespace new noexcept not not_eq "
    "nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "restrict return short signed sizeof static static_assert static_cast std struct switch "
    "template this thread_local throw true try typedef typeid typename typeof typeof_unqual union "
    "unix unsigned using virtual void volatile while xor xor_eq NULL EOF I complex imaginary ";
static const char library[] =
    " abort abs access alarm aligned_alloc alloca assert atexit atof atoi atol bcmp brk bsearch "
    "bzero calloc chdir clock close ctime div dup environ errno exit fclose feof ferror fflush "
    "fgetc fgets fopen fork fprintf fputc fputs fread free freopen fscanf fseek ftell fwrite getc "
    "getchar getenv gets index isalnum isalpha isdigit isfinite isinf islower isnan isspace "
    "isupper kill labs ldiv link llabs longjmp malloc memchr memcmp memcpy memmove memset mktime "
    "mmap munmap nice offsetof open pause perror pipe printf putc putchar puts qsort raise rand "
    "random read realloc remove rename rewind scanf select setjmp signal signbit sleep snprintf "
    "sprintf srand sscanf stat stderr stdin stdout strcat strchr strcmp strcpy strdup strerror "
    "strlen strncmp strncpy strrchr strstr strtod strtok strtol strtoul swab sync system time "
    "tolower toupper truncate unlink wait write "
    "accept basename bcopy bind chmod chown connect creat crypt daemon daylight difftime dirname "
    "drand48 dup2 encrypt err error fcntl ffs fileno flock fstat fsync getline getopt getpid glob "
    "gmtime ioctl isatty listen localtime lrand48 lseek memmem mkdir mount poll popen profil recv "
    "remque revoke rindex rmdir sbrk send setbuf setenv shutdown signgam socket splice strncat tee "
    "strnlen strtok_r sysconf times timezone tmpfile umask usleep valloc vprintf warn ";
// Each of these also comes with the suffixes f and l.
static const char mathematics[] =
    " acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ldexp lgamma log log10 log1p log2 logb "
    "lrint lround modf nan nearbyint nextafter pow remainder rint round scalbn sin sincos sinh "
    "sqrt tan tanh tgamma trunc "
    "cabs cacos carg casin catan ccos cexp cimag clog conj cpow cproj creal csin csqrt ctan drem "
    "finite gamma ilogb j0 j1 jn llrint llround nexttoward remquo roundeven scalb significand y0 "
    "y1 yn ";

static bool ends_with(const char *name, const char *suffix) {
  size_t length = strlen(name), tail = strlen(suffix);
  return length >= tail && !strcmp(name + length - tail, suffix);
}

static bool runtime_mentions(Ir *ir, const Platform *platform, const char *name) {
  if (platform->format == OBJECT_MACH_O) name = ir_format(ir, "_%s", name);
  MemberList members = bundled_runtime(ir, platform);
  vec_each (member, members) {
    ObjectSymbolList symbols = object_symbols(ir, platform->format, member->bytes);
    vec_each (symbol, symbols)
      if (!strcmp(symbol->name, name)) return true;
  }
  return false;
}

static bool is_taken(Ir *ir, const Platform *platform, const char *name) {
  size_t length = strlen(name);
  // C reserves these shapes, and <stdint.h>, which the header includes, uses them.
  if (name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]))) return true;
  if (ends_with(name, "_t") && (strstr(name, "int") || strstr(name, "size") ||
                                strstr(name, "char") || !strncmp(name, "halide_", 7)))
    return true;
  if (ends_with(name, "_MIN") || ends_with(name, "_MAX") || ends_with(name, "_WIDTH")) return true;
  if ((ends_with(name, "f") || ends_with(name, "l")) &&
      is_listed(mathematics, arena_string(&ir->arena, name, length - 1)))
    return true;
  return is_listed(keywords, name) || is_listed(library, name) || is_listed(mathematics, name) ||
         runtime_mentions(ir, platform, name);
}

static int32_t or_one(int32_t multiple) { return multiple ? multiple : 1; }

const weft_traits *traits_of(Arena *arena, const Argument *buffer) {
  const Func *f = buffer->buffer;
  weft_traits traits = {func_is_in_place(f) ? WEFT_TRAIT_IN_PLACE : 0, or_one(buffer->alignment)};
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *s = &f->shape[d];
    traits.dim[d] = (weft_dimension_traits){(shape_has_min(s) ? WEFT_TRAIT_FIXED_MIN : 0) |
                                                (s->fixed_extent ? WEFT_TRAIT_FIXED_EXTENT : 0) |
                                                (s->is_checked ? WEFT_TRAIT_CHECKED : 0),
                                            or_one(s->min_multiple), or_one(s->extent_multiple),
                                            or_one(s->stride_multiple)};
    if (shape_is_constrained(s) || s->is_checked) traits.flags |= WEFT_TRAIT_FITTED;
  }
  if (!traits.flags && !buffer->alignment) return NULL;
  return arena_copy(arena, &traits, sizeof traits);
}

const char *without_namespaces(const char *name) {
  return strchr(name, ':') ? strrchr(name, ':') + 1 : name;
}

// On Windows, MinGW's symbols are there beside Microsoft's. NAME is also there with a user context
// that is not const, as an extern stage's call has it.
static void mangle_symbols(Ir *ir, const Platform *platform, Signature *s) {
  bool has_context = !s->parameters.items[0].argument,
       int64_is_long = platform->format == OBJECT_ELF;
  for (PublicFunction i = 0; i < PUBLIC_COUNT; i++) {
    s->symbols[i] = mangle_itanium(ir, s, i, true, int64_is_long);
    if (platform->os == OS_WINDOWS) ir_push(ir, &s->aliases, {i, mangle_microsoft(ir, s, i, true)});
  }
  if (!has_context) return;
  ir_push(ir, &s->aliases,
          {PUBLIC_DIRECT, mangle_itanium(ir, s, PUBLIC_DIRECT, false, int64_is_long)});
  if (platform->os == OS_WINDOWS)
    ir_push(ir, &s->aliases, {PUBLIC_DIRECT, mangle_microsoft(ir, s, PUBLIC_DIRECT, false)});
}

static void name_functions(Ir *ir, const Platform *platform, Signature *s) {
  static const char *const suffixes[PUBLIC_COUNT] = {"", "_argv", "_metadata", "_target"};
  const char *name = s->name;
  for (const char *end; (end = strstr(name, "::")); name = end + 2)
    if (end > name)
      ir_push(ir, &s->namespaces, arena_string(&ir->arena, name, (size_t)(end - name)));
  vec_each (space, s->namespaces)
    if (is_listed(keywords, *space))
      ir_error(ir, (Pos){0}, "C++ has taken the name `%s`, so it cannot be a namespace", *space);
  bool is_free = s->namespaces.count ? !is_listed(keywords, name) : !is_taken(ir, platform, name);
  for (PublicFunction i = 0; i < PUBLIC_COUNT; i++)
    s->symbols[i] = s->functions[i] =
        ir_format(ir, "%s%s", name, i || is_free ? suffixes[i] : "_pipeline");
  if (s->is_mangled) mangle_symbols(ir, platform, s);
}

Signature signature_of(Ir *ir, const Module *module, const char *name) {
  Signature signature = {name, target_has(&module->target, FEATURE_MANGLING)};
  if (target_has(&module->target, FEATURE_USER_CONTEXT))
    ir_push(ir, &signature.parameters, {"__user_context", PARAMETER_SCALAR, TYPE_HANDLE});
  vec_each (argument, module->pipeline->arguments) {
    const Func *buffer = argument->buffer;
    if (!buffer) {
      ir_push(ir, &signature.parameters,
              {argument->name, PARAMETER_SCALAR, argument->scalar->type, argument});
      continue;
    }
    ParameterKind kind = buffer->kind == FUNC_INPUT ? PARAMETER_INPUT : PARAMETER_OUTPUT;
    const weft_traits *traits = traits_of(&ir->arena, argument);
    for (int i = 0; i < buffer->types.count; i++) {
      const char *element =
          buffer->types.count > 1 ? ir_format(ir, "%s.%d", argument->name, i) : argument->name;
      ir_push(ir, &signature.parameters, {element, kind, buffer->types.items[i], argument, traits});
    }
  }
  name_functions(ir, module->target.platform, &signature);
  return signature;
}

bool signature_equal(const Signature *a, const Signature *b) {
  if (a->parameters.count != b->parameters.count) return false;
  for (int i = 0; i < a->parameters.count; i++) {
    const Parameter *p = &a->parameters.items[i], *q = &b->parameters.items[i];
    if (p->kind != q->kind || !type_equal(p->type, q->type)) return false;
  }
  return true;
}
