// Translates whole functions, and the calls between them and to the runtime.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"
#include "runtime/include/weft_abi.h"

#include <string.h>

static LLVMTypeRef parameter_type(const Unit *u, const Symbol *parameter) {
  return parameter->role == ROLE_BUFFER ? u->ptr : llvm_type(u, parameter->type);
}

Value declare_host_function(const Unit *u, const Variant *variant, const Function *f) {
  bool is_entry = f->kind == FUNCTION_ENTRY;
  const char *name =
      unit_private_name(u, variant, is_entry ? "entry" : ir_format(u->ir, "run.%s", f->name));
  Value function = LLVMGetNamedFunction(u->module, name);
  if (function) return function;
  int count = f->parameters.count;
  LLVMTypeRef *types = ir_array(u->ir, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) types[i] = parameter_type(u, f->parameters.items[i]);
  function = LLVMAddFunction(u->module, name, LLVMFunctionType(u->i32, types, count, false));
  LLVMSetVisibility(function, LLVMHiddenVisibility);
  // Not for the entry point, whose caller may pass the same buffer twice.
  for (int i = 0; i < count && !is_entry; i++)
    if (f->parameters.items[i]->role == ROLE_BUFFER)
      LLVMAddAttributeAtIndex(function, i + 1, llvm_attribute(u, "noalias", 0));
  return function;
}

void translate_function(Unit *u, const Function *f) {
  Translator t = {u, f, memo_create(u->ir, f->body), .has_long_chain = has_long_chain(f)};
  if (f->kind == FUNCTION_KERNEL) {
    nvptx_begin_kernel(&t);
    translate_stmt(&t, f->body);
    LLVMBuildRetVoid(u->builder);
    return;
  }
  Value function = declare_host_function(u, u->variant, f);
  llvm_begin_function(u, function);
  for (int i = 0; i < f->parameters.count; i++)
    translate_binding(&t, f->parameters.items[i], LLVMGetParam(function, i));
  translate_stmt(&t, f->body);
  LLVMBuildRet(u->builder, llvm_i32(u, 0));
}

// A pipeline that called its own function by mistake would never return.
static void check_callee(const Unit *u, const char *callee) {
  for (int i = 0; i < PUBLIC_COUNT; i++)
    if (!strcmp(callee, u->codegen->signature.symbols[i]))
      ir_error(u->ir, u->variant->module->pipeline->pos,
               "the extern '%s' has the name of a function that this pipeline defines; rename the "
               "pipeline, or give it another name with -f",
               callee);
}

// Calls the runtime, or an extern.
static Value call_c(const Unit *u, const Stmt *s, Value *args) {
  check_callee(u, s->callee);
  LLVMTypeRef result = s->symbol ? parameter_type(u, s->symbol) : u->void_type;
  Value call = llvm_call(u, s->callee, result, args, s->exprs.count);
  // LLVM would take a name from libc for its own idea of that function.
  LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, llvm_attribute(u, "nobuiltin", 0));
  for (int i = 0; i < s->exprs.count; i++) {
    Type type = stmt_expr(s, i)->type;
    if (type.bits < 32)
      LLVMAddCallSiteAttribute(call, i + 1,
                               llvm_attribute(u, type_is_signed(type) ? "signext" : "zeroext", 0));
  }
  if (s->symbol && s->symbol->role == ROLE_BUFFER)
    LLVMAddCallSiteAttribute(call, LLVMAttributeReturnIndex, llvm_attribute(u, "noalias", 0));
  return call;
}

// halide_do_par_for passes one pointer, so the arguments go in a closure struct, which a small task
// function unpacks. The body takes them as parameters, so that its buffers can be `noalias`.
static Value define_task(const Unit *u, const Function *f, LLVMTypeRef closure) {
  Value body = declare_host_function(u, u->variant, f);
  Value task = LLVMAddFunction(
      u->module, unit_private_name(u, u->variant, ir_format(u->ir, "task.%s", f->name)),
      LLVMFunctionType(u->i32, TYPES(u->ptr, u->i32, u->ptr), false));
  LLVMSetLinkage(task, LLVMInternalLinkage);
  Block resume = LLVMGetInsertBlock(u->builder);
  llvm_begin_function(u, task);
  Value *args = ir_array(u->ir, Value, f->parameters.count);
  args[0] = LLVMBuildSExtOrBitCast(u->builder, LLVMGetParam(task, 1),
                                   parameter_type(u, f->parameters.items[0]), "");
  for (int i = 1; i < f->parameters.count; i++) {
    Value field = LLVMBuildStructGEP2(u->builder, closure, LLVMGetParam(task, 2), i - 1, "");
    args[i] = LLVMBuildLoad2(u->builder, LLVMStructGetTypeAtIndex(closure, i - 1), field, "");
  }
  LLVMBuildRet(u->builder, llvm_call_function(u, body, args, f->parameters.count));
  LLVMPositionBuilderAtEnd(u->builder, resume);
  return task;
}

static Value call_in_parallel(Translator *t, const Stmt *s, const Value *args) {
  const Unit *u = t->unit;
  int count = s->exprs.count - PARALLEL_ARGUMENTS;
  if (count != s->function->parameters.count - 1)
    ir_bug(u->ir, "%s is given the wrong number of arguments", s->function->name);
  LLVMTypeRef *types = ir_array(u->ir, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(args[PARALLEL_ARGUMENTS + i]);
  LLVMTypeRef type = LLVMStructTypeInContext(u->context, types, count, false);
  Value closure =
      llvm_alloca(u, type, (int)LLVMABIAlignmentOfType(LLVMGetModuleDataLayout(u->module), type));
  for (int i = 0; i < count; i++)
    LLVMBuildStore(u->builder, args[PARALLEL_ARGUMENTS + i],
                   LLVMBuildStructGEP2(u->builder, type, closure, i, ""));
  Value task = define_task(u, s->function, type);
  Value begin = translate_integer(t, stmt_expr(s, FOR_BEGIN), u->i64);
  Value end = translate_integer(t, stmt_expr(s, FOR_END), u->i64);
  Guard not_empty = llvm_guard(u, LLVMBuildICmp(u->builder, LLVMIntSLT, begin, end, ""));
  Value first = LLVMBuildTrunc(u->builder, begin, u->i32, "");
  Value extent = LLVMBuildTrunc(u->builder, LLVMBuildSub(u->builder, end, begin, ""), u->i32, "");
  const char *callee = u->target.os == OS_WINDOWS ? "weft_do_par_for" : "halide_do_par_for";
  Value code =
      llvm_call(u, callee, u->i32, VALUES(args[PARALLEL_CONTEXT], task, first, extent, closure));
  return llvm_end_guard(u, not_empty, code);
}

static Value launch(Translator *t, const Stmt *s, const Value *args) {
  const Unit *u = t->unit;
  int count = WEFT_SLOT_FIRST + s->exprs.count - LAUNCH_ARGUMENTS;
  int direct = target_has(&u->target, FEATURE_CUDA)
                   ? WEFT_SLOT_FIRST + nvptx_direct_parameters(s->function)
                   : count;
  const KernelNeeds *needs = &s->function->needs;
  Value slots =
      llvm_alloca(u, LLVMArrayType2(u->i64, count + (direct < count) + needs->tensor_map_words), 8);
  for (int i = 0; i < needs->tensor_map_words; i++) {
    Value word =
        llvm_element_address(u, u->i64, translate_symbol(t, needs->tensor_maps), llvm_i64(u, i));
    llvm_store(u, llvm_load(u, u->i64, word, 8),
               llvm_element_address(u, u->i64, slots, llvm_i64(u, count + i)), 8);
  }
  for (int i = 0; i < count; i++) {
    Value bits = i < WEFT_SLOT_FIRST ? llvm_i64(u, 0)
                                     : llvm_bits(u, args[LAUNCH_ARGUMENTS + i - WEFT_SLOT_FIRST]);
    llvm_store(u, bits, llvm_element_address(u, u->i64, slots, llvm_i64(u, i + (i >= direct))), 8);
  }
  // The runtime would refuse the whole module on a later device that has less shared memory.
  if (needs->is_exact)
    llvm_call(u, "weft_gpu_share", u->void_type,
              VALUES(args[LAUNCH_CALL], llvm_i64(u, s->function->shared_bytes)));
  const Value *blocks = args + LAUNCH_BLOCKS;
  Value call[] = {args[LAUNCH_CALL],
                  llvm_i32(u, s->function->index),
                  blocks[0],
                  blocks[1],
                  blocks[2],
                  slots,
                  llvm_i32(u, count - direct)};
  return direct < count ? llvm_call(u, "weft_gpu_launch_spilled", u->i32, call, COUNT_OF(call))
                        : llvm_call(u, "weft_gpu_launch", u->i32, call, COUNT_OF(call) - 1);
}

void translate_call(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  Value *args = ir_array(u->ir, Value, s->exprs.count);
  for (int i = 0; i < s->exprs.count; i++) args[i] = translate_expr(t, stmt_expr(s, i));
  Value result = NULL;
  switch (s->kind) {
  case STMT_CALL: result = call_c(u, s, args); break;
  case STMT_PARALLEL: result = call_in_parallel(t, s, args); break;
  case STMT_LAUNCH: result = launch(t, s, args); break;
  case STMT_INVOKE:
    result = llvm_call_function(u, declare_host_function(u, u->variant, s->function), args,
                                s->exprs.count);
    break;
  default: ir_bug(u->ir, "`%s` is not a call", stmt_info(s->kind)->keyword);
  }
  if (s->symbol) translate_binding(t, s->symbol, result);
}
