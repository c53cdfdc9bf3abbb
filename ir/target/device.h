// What a CPU or a GPU has, and how fast it is.
//
// Lowering, the cost model and the reports ask these descriptions what a device can do, rather than
// which architecture or API the target names. device.c is the one place that knows the numbers.
#ifndef WEFT_IR_TARGET_DEVICE_H
#define WEFT_IR_TARGET_DEVICE_H

#include "ir/core/ops.h"
#include "ir/core/type.h"

// Which arithmetic is a single instruction, and where the device or its driver is inexact.
typedef struct Arithmetic {
  bool has_fma;                 // With one rounding.
  bool has_rounding;            // floor, ceil, round and trunc.
  bool has_f16_casts;           // To and from f32.
  bool has_saturating_casts;    // From a float to an integer, with 0 for NaN.
  bool has_f64;                 // On every device of the target.
  bool has_fine_approximations; // Its own rsqrt, exp2 and log2 are within 2 ULP.
  bool has_min_number;          // A float min or max that ignores one NaN.
  bool has_scale;               // OP_SCALE.
  bool has_byte_multiply;       // And shifts of bytes, in vectors.
  bool has_multiply_high;       // OP_MULTIPLY_HIGH, of 16-bit vectors.
  bool has_long_multiply_high;  // And of 64 bits.
  bool has_unsigned_average;    // OP_ROUNDING_HALVING_ADD, of u8 and u16 vectors.
  bool has_rounding_multiply;   // OP_ROUNDING_MUL_SHR, of i16 vectors.
  // Of vectors: OP_ROUNDING_SHL, OP_SATURATING_NARROW, the halving operations up to 32 bits, and
  // both OP_MUL_SHRs of i16 and i32.
  bool has_fixed_point;
  bool has_paired_products;   // OP_PAIRED_PRODUCTS.
  bool has_paired_sums;       // OP_PAIRED_SUMS.
  bool narrows_by_saturating; // Vectors of integers cannot simply be truncated.
  bool divides_by_lanes;      // A vector divided by a constant would go one lane at a time.
  bool divides_narrow_slowly; // 8- and 16-bit division by a constant does not become a multiply.
  bool may_flush_subnormals;  // Of f32, and inside a division too.
  bool may_ignore_nans;       // Its driver may assume that a float equals itself.
  bool has_popcount;          // In vectors.
} Arithmetic;

// An instruction that adds `terms` products of narrow integers to a 32-bit sum.
typedef struct DotProduct {
  int terms;
  Type factors[2];
} DotProduct;

// Features that only some of a target's devices have. Code chooses with STMT_IF_FEATURE.
typedef enum DeviceFeature {
  DEVICE_GLOBAL_F32_ADD, // Atomic adds.
  DEVICE_SHARED_F32_ADD,
  DEVICE_F64_ADD,
  DEVICE_SUBGROUPS,    // STMT_SUBGROUP.
  DEVICE_SHUFFLES,     // SUBGROUP_SHUFFLE, among each run of Subgroups.size threads in a block.
  DEVICE_F16_CASTS,    // Set only where Arithmetic.has_f16_casts is not.
  DEVICE_F64,          // Likewise for Arithmetic.has_f64.
  DEVICE_DOT_PRODUCTS, // OP_DOT_PRODUCTS, of any bytes.
  DEVICE_MATRICES,     // The MATRIX instructions, for the types that the code has.
  DEVICE_LONE_FENCES,  // A STMT_FENCE that only some of a block's threads reach.
  DEVICE_FEATURE_COUNT
} DeviceFeature;

typedef enum Support { SUPPORT_NONE, SUPPORT_SOME, SUPPORT_ALL } Support;

// The threads of a block that run together: on CUDA, a warp.
typedef struct Subgroups {
  int size;     // The usual one, which schedules are made for.
  int max_size; // On any device of the target.
  // Reductions combine whichever threads are active. Otherwise all must be, and a reduction is made
  // of shuffles unless it is of integers and the device has those.
  bool reduces_active_threads;
  bool reduces_integers;
} Subgroups;

// The matrices that a subgroup holds together, on the devices that have DEVICE_MATRICES.
typedef struct Matrices {
  int side;         // Of a matrix of sums.
  int step_bytes;   // Of a row of factors.
  int threads;      // In the subgroup.
  int shared_bytes; // What a block can count on there.
} Matrices;

// How much a block can count on.
typedef struct SharedMemory {
  int oldest_bytes; // Even on the API's older devices.
  int usual_bytes;  // On nearly all of the target's devices.
  // If not 0, the target includes devices below this capability, which have only `oldest_bytes`.
  int usual_min_capability;
  int max_bytes;           // On the largest device. The runtime knows its own device's limit.
  int buffer_bytes;        // A larger buffer goes there only if the block's others leave it room.
  int processor_bytes;     // What all the blocks on one multiprocessor share,
  int reserved_bytes;      // and how much of that each takes beyond what it asks for.
  bool is_sized_at_launch; // Otherwise a kernel's size is fixed when it is compiled.
} SharedMemory;

// What the least of the target's devices have, if those also lack every DeviceFeature, addresses,
// and numbers of any size but 32 bits. Otherwise zero.
typedef struct Baseline {
  int threads, shared_bytes; // In a block.
} Baseline;

// Matrix instructions that a subgroup, or a *group* of four, runs together.
typedef struct TensorCores {
  Support warps; // With asynchronous copies, from `warp_capability` on.
  // Whether some devices, those of just `group_capability`, have the group's instructions and
  // tensor copies.
  bool has_groups;
  int warp_capability, group_capability;
  int shared_bytes; // What a block can count on, on any device that has them.
  bool takes_tf32;  // Products of f32 may use them, and lose precision.
} TensorCores;

// A typical device of its kind, for the cost model. Times are in cycles.
typedef struct Rates {
  double processors; // Cores, or a GPU's multiprocessors.
  double gigahertz;
  double
      instructions; // That one processor starts in a cycle. On a GPU, each is a whole subgroup's.
  double loads;     // Likewise, on a CPU.
  double add_latency, memory_latency, barrier_latency;
  double l1, l2, l3; // Bytes of cache that can be counted on.
  // Bytes that arrive: on a CPU at one core in a cycle, and on a GPU in all in a nanosecond.
  double l2_rate, l3_rate, memory_rate;
  double shared_rate; // Bytes that arrive at all of a CPU's cores in a cycle.
  // Instructions that a core can have in flight, and that it keeps decoded.
  double window, decoded;
  double f64_cost;        // How many of a GPU's f32 instructions one of f64 is worth.
  double half_products;   // Of 16-bit floats, that one multiprocessor's tensor cores do in a cycle.
  double prefetched_rows; // How many sequential streams of memory a core can follow at once.
  double launch_nanoseconds;
} Rates;

// The factors of matrix products.
enum { FACTORS_BYTES = 1, FACTORS_F16 = 2, FACTORS_BF16 = 4, FACTORS_F32 = 8 };

// A CPU's instructions for products of matrices, each with the FACTORS_ bits that it takes.
typedef struct CpuMatrices {
  unsigned word_factors;   // INSTRUCTION_WORD_PRODUCTS, beyond those of Device.dot_products.
  unsigned square_factors; // INSTRUCTION_SQUARE_PRODUCTS.
  unsigned tile_factors;   // INSTRUCTION_TILE_MULTIPLY, if weft_request_tiles allows.
} CpuMatrices;

// How a CPU moves elements of one size between memory and registers, beyond whole vectors and fixed
// shuffles. Counts are of lanes, and are 0 if there is no such instruction.
typedef struct LaneMoves {
  int masked;   // In one load or store that leaves some lanes alone.
  int permuted; // In each part of an OP_PERMUTE's table.
  int parts;    // The most that a table can have, for a permute to beat a gather.
  bool has_fast_masked_stores;
} LaneMoves;

enum { MAX_DOT_PRODUCTS = 4, MAX_DOT_TERMS = 4 };

typedef struct Device {
  bool is_gpu;
  Arithmetic arithmetic;
  DotProduct dot_products[MAX_DOT_PRODUCTS]; // Unused ones have no terms.
  unsigned contracted_factors; // Those for which `contract` beats the loops that the search writes.
  bool fuses_chains;           // And it does for a chain of products, of any factors.
  int atomic_bits;             // The narrowest word that an atomic can update.
  Support features[DEVICE_FEATURE_COUNT];
  // Bytes in a vector: of f32 and f64, of 32- and 64-bit integers, and of narrower types. On a GPU,
  // in one thread's widest access to memory.
  int float_vector_bytes, word_vector_bytes, narrow_vector_bytes;
  int registers; // A CPU's vector registers, or the most 32-bit ones that a GPU thread can have.
  int cache_line;
  bool wants_non_temporal_stores; // It does not notice by itself that whole lines are written.
  LaneMoves lane_moves[4];        // For 1, 2, 4 and 8 bytes.
  int loaded_fields; // One load can separate the fields of records that have up to so many.
  CpuMatrices cpu_matrices;
  Rates rates;

  // A GPU's:
  int sector; // The fewest bytes that memory moves at once.
  int max_block_threads;
  // The most that are resident on one multiprocessor.
  int processor_threads, processor_blocks, processor_registers;
  int private_bytes;       // The most storage that a thread may have, or 0 for no limit.
  bool has_async_copies;   // From global to shared memory.
  bool prefetches_tiles;   // It gains by loading the next tile while it works on this one.
  bool has_few_parameters; // Beyond some 25, each costs every thread a load.
  Subgroups subgroups;
  Matrices matrices;
  SharedMemory shared;
  TensorCores tensor_cores;
  Baseline baseline;
} Device;

struct Target;
// Fills in the target's `cpu` and `gpu`, from its architecture and features.
void describe_devices(struct Target *target);

// How many values of `type` fill a vector.
int device_lanes(const Device *device, Type type);
LaneMoves device_lane_moves(const Device *device, Type type);
// Whether a permute of a table with so many entries beats a gather of `lanes` lanes.
bool lane_moves_hold(LaneMoves moves, int64_t entries, int lanes);
// How many steps one product of Matrices takes.
int device_matrix_steps(const Device *device, Type factor);
// The one that takes these factors in either order, or null.
const DotProduct *device_dot_product(const Device *device, int terms, Type a, Type b);
// How many multiplications with these factors one processor does in a cycle, at best.
double device_products(const Device *device, Type factor);
bool device_contracts(const Device *device, Type factor);
// Which of the target's devices update a value of `type` atomically by `op` in one instruction. If
// only some do, `*feature` is set to what they have.
Support device_atomic_support(const Device *device, Op op, Type type, bool in_shared_memory,
                              DeviceFeature *feature);
const char *device_feature_name(DeviceFeature feature);

#endif
