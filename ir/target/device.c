// The description of each kind of device.
#include "ir/target/device.h"

#include "ir/target/target.h"

enum { KIB = 1 << 10 };

static Device any_cpu(void) {
  return (Device){
      // No CPU adds floats atomically. LLVM would make the loop itself, but for AArch64 its version
      // 19 then ignores a store-exclusive that fails, and loses the update.
      .atomic_bits = 8,
      .contracted_factors = FACTORS_BYTES | FACTORS_F16 | FACTORS_BF16 | FACTORS_F32,
      .fuses_chains = true,
      .float_vector_bytes = 16,
      .word_vector_bytes = 16,
      .narrow_vector_bytes = 16,
      .cache_line = 64,
      // A recent x86-64 or AArch64 core, among several.
      .rates = {.processors = 16,
                .gigahertz = 3,
                .instructions = 2.4,
                .loads = 2,
                .add_latency = 4,
                .l1 = 32 * KIB,
                .l2 = 512 * KIB,
                .l3 = 32 * KIB * KIB,
                .l2_rate = 32,
                .l3_rate = 7,
                .memory_rate = 4,
                .shared_rate = 64,
                .window = 200,
                .decoded = 1500,
                .prefetched_rows = 12},
  };
}

static LaneMoves x86_lane_moves(const Target *t, int bytes) {
  if (target_has(t, FEATURE_AVX512_SKYLAKE)) {
    // Without VBMI, bytes are permuted as 16-bit lanes.
    bool widens = bytes == 1 && !target_has(t, FEATURE_AVX512_CANNONLAKE);
    return (LaneMoves){64 / bytes, widens ? 32 : 64 / bytes, bytes == 8 ? 8 : 16, true};
  }
  if (!target_has(t, FEATURE_AVX2)) return (LaneMoves){0};
  if (bytes == 1) return (LaneMoves){.permuted = 16, .parts = 8};
  return (LaneMoves){bytes >= 4 ? 32 / bytes : 0, bytes == 8 ? 4 : 8, bytes == 8 ? 2 : 4};
}

static Device x86_64(const Target *t) {
  Device d = any_cpu();
  bool has_avx512 = target_has(t, FEATURE_AVX512);
  d.arithmetic = (Arithmetic){.has_fma = target_has(t, FEATURE_FMA),
                              .has_rounding = target_has(t, FEATURE_SSE41),
                              .has_f16_casts = target_has(t, FEATURE_F16C),
                              .has_f64 = true,
                              .has_scale = has_avx512,
                              .has_multiply_high = true,
                              .has_long_multiply_high = true,
                              .has_unsigned_average = true,
                              .has_rounding_multiply = target_has(t, FEATURE_SSE41),
                              .has_paired_products = true,
                              .has_popcount = target_has(t, FEATURE_AVX512_ZEN4),
                              .narrows_by_saturating = !has_avx512};
  DotProduct *next = d.dot_products;
  // AVX-VNNI has no 512-bit form.
  if (target_has(t, FEATURE_AVX512_ZEN4) || (target_has(t, FEATURE_AVXVNNI) && !has_avx512))
    *next++ = (DotProduct){4, {TYPE_U8, TYPE_I8}};
  *next = (DotProduct){2, {TYPE_I16, TYPE_I16}};
  if (target_has(t, FEATURE_AVX512_ZEN4)) d.cpu_matrices.word_factors = FACTORS_BF16;
  if (target_has(t, FEATURE_AVX512_SAPPHIRERAPIDS))
    d.cpu_matrices.tile_factors = FACTORS_BYTES | FACTORS_BF16;
  if (target_has(t, FEATURE_AVX)) d.float_vector_bytes = 32;
  if (target_has(t, FEATURE_AVX2)) d.word_vector_bytes = d.narrow_vector_bytes = 32;
  if (has_avx512) d.float_vector_bytes = d.word_vector_bytes = 64;
  if (target_has(t, FEATURE_AVX512_SKYLAKE)) d.narrow_vector_bytes = 64;
  d.registers = has_avx512 ? 32 : 16;
  if (has_avx512) d.rates.l2 = KIB * KIB;
  for (int i = 0; i < COUNT_OF(d.lane_moves); i++) d.lane_moves[i] = x86_lane_moves(t, 1 << i);
  d.wants_non_temporal_stores = true;
  return d;
}

static Device arm_64(const Target *t) {
  Device d = any_cpu();
  d.arithmetic = (Arithmetic){.has_fma = true,
                              .has_rounding = true,
                              .has_f16_casts = true,
                              .has_saturating_casts = true,
                              .has_f64 = true,
                              .has_min_number = true,
                              .has_byte_multiply = true,
                              .has_long_multiply_high = true,
                              .has_fixed_point = true,
                              .has_paired_sums = true,
                              .has_popcount = true,
                              .divides_by_lanes = true}; // In LLVM, once it spans two registers.
  DotProduct *next = d.dot_products;
  if (target_has(t, FEATURE_ARM_DOT_PROD)) {
    *next++ = (DotProduct){4, {TYPE_U8, TYPE_U8}};
    *next++ = (DotProduct){4, {TYPE_I8, TYPE_I8}};
  }
  if (target_has(t, FEATURE_ARM_I8MM)) *next = (DotProduct){4, {TYPE_U8, TYPE_I8}};
  if (target_has(t, FEATURE_ARM_I8MM)) d.cpu_matrices.square_factors |= FACTORS_BYTES;
  if (target_has(t, FEATURE_ARM_BF16)) d.cpu_matrices.square_factors |= FACTORS_BF16;
  d.registers = 32;
  // A lookup takes time by the table's bytes, and a gather by the lanes.
  for (int i = 0; i < 3; i++) d.lane_moves[i] = (LaneMoves){.permuted = 16 >> i, .parts = 16 >> i};
  d.loaded_fields = 4;
  return d;
}

// An H100. Other cards have much the same proportions.
static Device any_gpu(void) {
  return (Device){
      .is_gpu = true,
      .arithmetic = {.has_rounding = true,
                     .has_min_number = true,
                     .has_byte_multiply = true,
                     .has_popcount = true},
      .contracted_factors = FACTORS_BYTES | FACTORS_F16 | FACTORS_BF16,
      .fuses_chains = true,
      .atomic_bits = 32,
      .float_vector_bytes = 16,
      .word_vector_bytes = 16,
      .narrow_vector_bytes = 16,
      .registers = 255,
      .cache_line = 128,
      .rates = {.processors = 132,
                .gigahertz = 1.7,
                .instructions = 3.6,
                .memory_latency = 1000,
                .barrier_latency = 200,
                .l2 = 24e6,
                .l2_rate = 4500,
                .memory_rate = 2700,
                .f64_cost = 2,
                .half_products = 4096,
                .launch_nanoseconds = 1400},
      .sector = 32,
      .max_block_threads = 1024,
      .processor_threads = 2048,
      .processor_blocks = 32,
      .processor_registers = 64 * KIB,
      .subgroups = {.size = 32, .max_size = 32},
      .shared = {.max_bytes = 227 * KIB, .processor_bytes = 228 * KIB, .reserved_bytes = KIB},
  };
}

static Support cuda_since(const Target *t, int capability) {
  return t->cuda_oldest >= capability       ? SUPPORT_ALL
         : t->cuda_capability >= capability ? SUPPORT_SOME
                                            : SUPPORT_NONE;
}

static Device cuda(const Target *t) {
  Device d = any_gpu();
  Arithmetic *a = &d.arithmetic;
  a->has_fma = a->has_f16_casts = a->has_saturating_casts = true;
  a->has_f64 = a->has_fine_approximations = true;
  // The back end has a replacement for older devices.
  for (int i = 0; i < 4 && cuda_since(t, CUDA_DOT_PRODUCTS) != SUPPORT_NONE; i++)
    d.dot_products[i] = (DotProduct){4, {i / 2 ? TYPE_I8 : TYPE_U8, i % 2 ? TYPE_I8 : TYPE_U8}};
  d.features[DEVICE_GLOBAL_F32_ADD] = d.features[DEVICE_SHARED_F32_ADD] = SUPPORT_ALL;
  if (d.dot_products->terms) d.features[DEVICE_DOT_PRODUCTS] = SUPPORT_ALL;
  d.features[DEVICE_F64_ADD] = cuda_since(t, CUDA_F64_ADD);
  d.features[DEVICE_SUBGROUPS] = d.features[DEVICE_SHUFFLES] = SUPPORT_ALL;
  d.features[DEVICE_LONE_FENCES] = SUPPORT_ALL;
  bool is_ampere = cuda_since(t, 80) == SUPPORT_ALL;
  d.has_async_copies = d.subgroups.reduces_integers = is_ampere;
  d.prefetches_tiles = true;
  d.shared.oldest_bytes = 48 * KIB;
  d.shared.usual_bytes = is_ampere ? 96 * KIB : 64 * KIB;
  d.shared.usual_min_capability = cuda_since(t, 70) == SUPPORT_ALL ? 0 : 70;
  d.shared.buffer_bytes = 96 * KIB;
  d.shared.is_sized_at_launch = true;
  d.tensor_cores = (TensorCores){.warps = is_ampere ? SUPPORT_ALL : SUPPORT_SOME,
                                 .has_groups = t->cuda_oldest <= 90,
                                 .warp_capability = 80,
                                 .group_capability = 90,
                                 .shared_bytes = 96 * KIB,
                                 .takes_tf32 = target_has(t, FEATURE_CUDA_TF32)};
  if (d.tensor_cores.takes_tf32) d.contracted_factors |= FACTORS_F32;
  return d;
}

static Device vulkan(void) {
  Device d = any_gpu();
  Arithmetic *a = &d.arithmetic;
  a->divides_narrow_slowly = a->may_flush_subnormals = a->may_ignore_nans = true;
  d.features[DEVICE_GLOBAL_F32_ADD] = d.features[DEVICE_SHARED_F32_ADD] = SUPPORT_SOME;
  d.features[DEVICE_SUBGROUPS] = d.features[DEVICE_SHUFFLES] = SUPPORT_SOME;
  d.features[DEVICE_F16_CASTS] = d.features[DEVICE_F64] = SUPPORT_SOME;
  d.features[DEVICE_DOT_PRODUCTS] = d.features[DEVICE_MATRICES] = SUPPORT_SOME;
  d.features[DEVICE_LONE_FENCES] = SUPPORT_SOME; // On Metal, a fence becomes a barrier.
  d.matrices = (Matrices){.side = 16, .step_bytes = 32, .threads = 32, .shared_bytes = 48 * KIB};
  d.private_bytes = 16 * KIB;
  d.has_few_parameters = true;
  d.subgroups.max_size = 128;
  d.subgroups.reduces_active_threads = true;
  d.shared.oldest_bytes = d.shared.usual_bytes = 32 * KIB;
  d.shared.buffer_bytes = 16 * KIB;
  d.baseline = (Baseline){.threads = 128, .shared_bytes = 16 * KIB};
  return d;
}

static void take_figures(Target *t) {
  Rates *cpu = &t->cpu.rates, *gpu = &t->gpu.rates;
  const struct {
    double *field, unit;
  } fields[FIGURE_COUNT] = {
      [FIGURE_CORES] = {&cpu->processors, 1},
      [FIGURE_L1_KIB] = {&cpu->l1, KIB},
      [FIGURE_L2_KIB] = {&cpu->l2, KIB},
      [FIGURE_L3_MIB] = {&cpu->l3, KIB * KIB},
      [FIGURE_GPU_PROCESSORS] = {&gpu->processors, 1},
      [FIGURE_GPU_L2_MIB] = {&gpu->l2, KIB * KIB / 2.0}, // Half can be counted on.
      [FIGURE_GPU_GBPS] = {&gpu->memory_rate, 0.8}, // So much of the rated bandwidth is reached.
      [FIGURE_GPU_F64_RATIO] = {&gpu->f64_cost, 1},
  };
  double processors = gpu->processors;
  for (int i = 0; i < (t->gpu.is_gpu ? FIGURE_COUNT : FIGURE_GPU_PROCESSORS); i++)
    if (t->figures[i]) *fields[i].field = t->figures[i] * fields[i].unit;
  if (t->gpu.is_gpu) gpu->l2_rate *= gpu->processors / processors;
}

void describe_devices(Target *t) {
  t->cpu = t->arch == ARCH_X86_64 ? x86_64(t) : arm_64(t);
  t->gpu = target_has(t, FEATURE_CUDA)     ? cuda(t)
           : target_has(t, FEATURE_VULKAN) ? vulkan()
                                           : (Device){0};
  take_figures(t);
}

int device_lanes(const Device *device, Type type) {
  int element = type_bytes(type);
  int bytes = element < 4           ? device->narrow_vector_bytes
              : type_is_float(type) ? device->float_vector_bytes
                                    : device->word_vector_bytes;
  return bytes / element;
}

LaneMoves device_lane_moves(const Device *device, Type type) {
  if (type_is_bool(type) || type_is_index(type)) return (LaneMoves){0};
  return device->lane_moves[__builtin_ctz((unsigned)type_bytes(type))];
}

bool lane_moves_hold(LaneMoves moves, int64_t entries, int lanes) {
  // A vector that is short of a register gains less.
  return lanes >= 4 &&
         entries <= (int64_t)moves.parts * (lanes < moves.permuted ? lanes : moves.permuted);
}

int device_matrix_steps(const Device *device, Type factor) {
  return device->matrices.step_bytes / type_bytes(factor);
}

const DotProduct *device_dot_product(const Device *device, int terms, Type a, Type b) {
  for (const DotProduct *d = device->dot_products; d < device->dot_products + MAX_DOT_PRODUCTS; d++)
    if (d->terms == terms && ((type_equal(d->factors[0], a) && type_equal(d->factors[1], b)) ||
                              (type_equal(d->factors[0], b) && type_equal(d->factors[1], a))))
      return d;
  return NULL;
}

static unsigned factors_of(Type factor) {
  return factor.bits == 8             ? FACTORS_BYTES
         : factor.bits == 32          ? FACTORS_F32
         : factor.code == CODE_BFLOAT ? FACTORS_BF16
                                      : FACTORS_F16;
}

double device_products(const Device *device, Type factor) {
  enum { UNITS = 2, TILE_PRODUCTS = 512 }; // A CPU's for vectors, and AMX's of 16 bits in a cycle.
  double narrowing = 16.0 / factor.bits;
  if (device->is_gpu) return device->rates.half_products * narrowing;
  unsigned kind = factors_of(factor);
  if (device->cpu_matrices.tile_factors & kind) return TILE_PRODUCTS * narrowing;
  int terms = (device->cpu_matrices.word_factors | device->cpu_matrices.square_factors) & kind
                  ? 32 / factor.bits
              : factor.bits == 8 && device->dot_products->terms == MAX_DOT_TERMS ? MAX_DOT_TERMS
                                                                                 : 1;
  return UNITS * device_lanes(device, TYPE_F32) * terms;
}

bool device_contracts(const Device *device, Type factor) {
  return device->contracted_factors & factors_of(factor);
}

Support device_atomic_support(const Device *device, Op op, Type type, bool in_shared_memory,
                              DeviceFeature *feature) {
  if (type.bits < device->atomic_bits) return SUPPORT_NONE;
  if (!type_is_float(type)) {
    bool is_bitwise = op == OP_AND || op == OP_OR || op == OP_XOR;
    return is_bitwise || op == OP_ADD || op == OP_MIN || op == OP_MAX ? SUPPORT_ALL : SUPPORT_NONE;
  }
  if (op != OP_ADD || type.bits < 32) return SUPPORT_NONE;
  *feature = type.bits == 64    ? DEVICE_F64_ADD
             : in_shared_memory ? DEVICE_SHARED_F32_ADD
                                : DEVICE_GLOBAL_F32_ADD;
  return device->features[*feature];
}

const char *device_feature_name(DeviceFeature feature) {
  static const char *const names[] = {[DEVICE_GLOBAL_F32_ADD] = "global_f32_add",
                                      [DEVICE_SHARED_F32_ADD] = "shared_f32_add",
                                      [DEVICE_F64_ADD] = "f64_add",
                                      [DEVICE_SUBGROUPS] = "subgroups",
                                      [DEVICE_SHUFFLES] = "shuffles",
                                      [DEVICE_F16_CASTS] = "f16_casts",
                                      [DEVICE_F64] = "f64",
                                      [DEVICE_DOT_PRODUCTS] = "dot_products",
                                      [DEVICE_MATRICES] = "matrices",
                                      [DEVICE_LONE_FENCES] = "lone_fences"};
  return names[feature];
}
