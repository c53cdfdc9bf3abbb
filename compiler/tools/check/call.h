// Turns a line that describes a call into a trial, with the reference interpreter's results.
//
//   src=13x3@2,-1/1,0  table=[1,2,3]  gain=2.5  dst=13x3  total=scalar  ~7  -> dst=[...]
//
// A buffer has extents, then perhaps origins, its dimensions from the densest, and its elements.
// What the line leaves out is chosen from the seed after `~`, except that inputs get just the size
// that a bounds query asks for. After `->` come literal outputs, or `error` and words that the
// message must hold.
#ifndef WEFT_COMPILER_TOOLS_CHECK_CALL_H
#define WEFT_COMPILER_TOOLS_CHECK_CALL_H

#include "backends/reference/reference.h"
#include "compiler/tools/check/tally.h"
#include "compiler/tools/check/trial.h"
#include "runtime/include/weft_traits.h"

typedef struct CallSettings {
  const Pipeline *pipeline; // Unscheduled.
  const Pipeline *lowered;  // The same, as it was compiled, which says what reads are checked.
  int (*query)(void **);    // Its compiled NAME_argv.
  int64_t points;           // The most that a seeded output may have,
  int halvings;             // after it is halved this often.
  ReferenceOptions reference;
  // If above 0, the largest error allowed in a call without a seed: absolute for integers, and for
  // floats relative to the largest value.
  double tolerance;
  uint64_t excused; // Errors that the schedule may raise in a seeded call, as in Trial.
} CallSettings;

// One argument of the C function.
typedef struct Slot {
  const Argument *argument;
  const Argument *lowered;
  Type type;
  const weft_traits *traits;      // Or null.
  int element;                    // Of a tuple.
  bool given;                     // The line has its value or shape.
  bool ordered;                   // The line also gives the order of its dimensions.
  Tally tally;                    // Of an output.
  const char *literal, *expected; // The text of its elements, from the `[`.
} Slot;

typedef struct Call {
  Arena *arena;
  const CallSettings *settings;
  Trial trial;
  Slot *slots;
  Binding *bindings;
  uint64_t seed;
  // The call is random, so it may be invalid, and an error may be the right answer.
  bool seeded;
  const char *problem;    // Why the line is invalid, or disagrees with the reference.
  const char *impossible; // Why a seeded call cannot be made.
  Reference *reference;   // For the caller to close, if set.
  Tally tally;            // Of all outputs.
  // Some input does not cover all that its checked reads might ask for; and the reference did read
  // outside one.
  bool is_exposed, reads_outside;
  bool may_fail, reads_strides; // As the reference says.
} Call;

// Reads a line and chooses what it leaves out. Returns a line that leaves out nothing.
const char *call_complete(Call *call, Arena *arena, const CallSettings *settings, const char *line);
// Then, unless it has a problem or is impossible, makes its data and its expected results.
void call_expect(Call *call);

void call_choose_shapes(Call *call);
// Whether a bounds query is refused, as its answer would not fit 32 bits.
bool call_needs_too_much(Call *call);
// Whether a checked read could fail, given these shapes. Also marks the inputs that are short.
bool call_is_exposed(Call *call);
// Whether this is one of the seeded calls that is meant to fail a checked read.
static inline bool call_tests_failure(const Call *call) {
  return call->seeded && call->seed % 4 == 3;
}
static inline bool slot_is_checked(const Slot *slot, int d) {
  return slot->traits && slot->traits->dim[d].flags & WEFT_TRAIT_CHECKED;
}

// A scalar's value or a buffer's shape, as a line gives it.
const char *call_value_text(Arena *arena, const TrialArgument *a);
// Reads `count` numbers in brackets into `data`.
bool call_read_elements(const char *text, Type type, uint8_t *data, size_t count);
// Gives an output its expected data: element `element` of `func` over its shape. Returns the first
// fault that the values depend on. `*unreached` gets how many the interpreter had no steps for.
const Fault *call_expect_output(Call *call, const Func *func, int element, TrialArgument *output,
                                int64_t *unreached);
struct halide_type_t call_buffer_type(Type type);

#endif
