#include "ir/schedule/updates.h"

bool update_compacts(Ir *ir, const Stage *stage, const Symbol *var) {
  (void)ir;
  (void)stage;
  (void)var;
  return false;
}
