// Generators for what only Halide's C++ interface has.
#include "gain.h"

#include <Halide.h>

namespace {

using namespace Halide;

class Brighten : public Generator<Brighten> {
public:
  GeneratorParam<int> offset{"offset", 0};
  Input<Buffer<uint8_t, 1>> in{"in"};
  Input<const void *> cookie{"cookie"};
  Input<float> scale{"scale", 1.0F, 0.0F, 8.0F};
  Output<Buffer<uint8_t, 1>> out{"out"};

  void generate() {
    Var x("x");
    out(x) = saturating_cast<uint8_t>(in(x)*scale * GAIN + offset);
  }
};

HalideExtern_1(int, twice, int);

class Mixed : public Generator<Mixed> {
public:
  Input<Buffer<int16_t, 1>[2]> parts{"parts"};
  Output<Buffer<int32_t, 1>[2]> outs{"outs"};

  void generate() {
    Var x("x");
    Func sum("both"), reversed("reversed");
    Expr a = parts[0](x), b = parts[1](x), n = cast<uint16_t>(b & 7);
    Expr fixed =
        rounding_mul_shift_right(a, b, 15) + halving_sub(a, b) + rounding_shift_right(a, n);
    sum(x) = widening_mul(saturating_add(a, fixed), cast<uint8_t>(b)) / 4 +
             widen_right_add(cast<int>(a), b);
    sum.compute_root();
    reversed.define_extern("reverse", {sum, 100}, Int(32), 1);
    outs[0](x) = twice(reversed(x) / 4);
    outs[1](x) = cast<int>(concat_bits({extract_bits<uint8_t>(a, 4), cast<uint8_t>(b)}));
    reversed.compute_root();
  }
};

class Swap : public Generator<Swap> {
public:
  Output<Buffer<int32_t, 1>> out{"out"};

  void generate() {
    Var x("x");
    Func pairs("pairs");
    pairs(x) = x;
    pairs(scatter(0, 1)) = pairs(gather(1, 0));
    out(x) = pairs(x);
  }
};

} // namespace

HALIDE_REGISTER_GENERATOR(Brighten, brighten)
HALIDE_REGISTER_GENERATOR(Mixed, mixed)
HALIDE_REGISTER_GENERATOR(Swap, swap)
