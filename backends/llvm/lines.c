// Emits each statement's `mark` as the debug line number of its instructions. These appear as
// `.loc` directives, by which the HTML report links machine code to statements. An ordinary
// compilation has none of this.
#include "backends/llvm/translate.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

// DICompileUnit::DebugDirectivesOnly, which the C API passes on but does not name.
enum { DIRECTIVES_ONLY = 3 };

void lines_open(Unit *u) {
  static const char flag[] = "Debug Info Version";
  LLVMAddModuleFlag(u->module, LLVMModuleFlagBehaviorWarning, flag, strlen(flag),
                    LLVMValueAsMetadata(llvm_i32(u, LLVMDebugMetadataVersion())));
  u->lines = LLVMCreateDIBuilder(u->module);
  LLVMDIBuilderCreateCompileUnit(u->lines, LLVMDWARFSourceLanguageC,
                                 LLVMDIBuilderCreateFile(u->lines, "stmt", 4, "", 0), "", 0, true,
                                 "", 0, 0, "", 0, (LLVMDWARFEmissionKind)DIRECTIVES_ONLY, 0, false,
                                 false, "", 0, "", 0);
}

int lines_enter(Translator *t, int mark) {
  const Unit *u = t->unit;
  int outer = t->mark;
  if (!u->lines) return outer;
  if (mark) t->mark = mark;
  Value function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(u->builder));
  if (!LLVMGetSubprogram(function)) {
    LLVMMetadataRef file = LLVMDIBuilderCreateFile(u->lines, "stmt", 4, "", 0);
    LLVMMetadataRef type =
        LLVMDIBuilderCreateSubroutineType(u->lines, file, NULL, 0, LLVMDIFlagZero);
    LLVMSetSubprogram(function,
                      LLVMDIBuilderCreateFunction(u->lines, file, "", 0, "", 0, file, 0, type, true,
                                                  true, 0, LLVMDIFlagZero, true));
  }
  LLVMSetCurrentDebugLocation2(u->builder,
                               LLVMDIBuilderCreateDebugLocation(u->context, (unsigned)t->mark, 0,
                                                                LLVMGetSubprogram(function), NULL));
  return outer;
}

void lines_leave(Translator *t, int outer) {
  t->mark = outer;
  lines_enter(t, 0);
}

// A helper function that was defined while a statement was being translated has inherited that
// statement's debug location, which belongs to another function. This clears those.
void lines_close(Unit *u) {
  for (Value f = LLVMGetFirstFunction(u->module); f; f = LLVMGetNextFunction(f)) {
    for (Block b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b)) {
      for (Value i = LLVMGetFirstInstruction(b); i; i = LLVMGetNextInstruction(i)) {
        LLVMMetadataRef place = LLVMInstructionGetDebugLoc(i);
        if (place && LLVMDILocationGetScope(place) != LLVMGetSubprogram(f))
          LLVMInstructionSetDebugLoc(i, NULL);
      }
    }
  }
  LLVMDIBuilderFinalize(u->lines);
  LLVMDisposeDIBuilder(u->lines);
  u->lines = NULL;
}
