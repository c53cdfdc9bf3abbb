#include "ir/core/expr.h"
