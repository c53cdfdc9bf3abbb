// Numbers from the SPIR-V extensions that Debian 12's headers predate: SPV_KHR_cooperative_matrix
// and SPV_KHR_bfloat16.
#ifndef WEFT_BACKENDS_SPIRV_EXTENSIONS_H
#define WEFT_BACKENDS_SPIRV_EXTENSIONS_H

#include <spirv/unified1/spirv.h>

#define SPV_OP_TYPE_MATRIX ((SpvOp)4456)
#define SPV_OP_MATRIX_LOAD ((SpvOp)4457)
#define SPV_OP_MATRIX_STORE ((SpvOp)4458)
#define SPV_OP_MATRIX_MUL_ADD ((SpvOp)4459)

#define SPV_CAPABILITY_BF16_TYPE ((SpvCapability)5116)
#define SPV_CAPABILITY_BF16_MATRIX ((SpvCapability)5118)
#define SPV_CAPABILITY_MATRIX ((SpvCapability)6022)

enum { SPV_ENCODING_BF16 = 0 };
enum { SPV_MATRIX_ROW_MAJOR, SPV_MATRIX_COLUMN_MAJOR };
enum { SPV_MATRIX_ALL_SIGNED = 0xf }; // A bit each for a, b, the sums and the result.

#endif
