// Defines what callers link against: NAME, NAME_argv, NAME_metadata and NAME_target.
//
// With several targets these pass the call on to the chosen one. They are compiled for the
// architecture's baseline, so that they run anywhere.
#include "backends/llvm/translate.h"

static Value begin_public(const Unit *u, PublicFunction which, LLVMTypeRef result,
                          LLVMTypeRef *types, int count) {
  const char *name = u->codegen->signature.symbols[which];
  Value function = LLVMAddFunction(u->module, name, LLVMFunctionType(result, types, count, false));
  vec_each (alias, u->codegen->signature.aliases)
    if (alias->function == which)
      LLVMAddAlias2(u->module, LLVMGlobalGetValueType(function), 0, function, alias->symbol);
  llvm_begin_function(u, function);
  return function;
}

static LLVMTypeRef c_type(const Unit *u, const Parameter *p) {
  return p->kind == PARAMETER_SCALAR ? llvm_stored_type(u, p->type) : u->ptr;
}

static void return_from_variant(const Unit *u, const Variant *variant, Value function) {
  const Function *entry = variant->module->entry;
  const Signature *signature = &u->codegen->signature;
  int count = signature->parameters.count;
  if (entry->parameters.count != count)
    ir_bug(u->ir, "the entry's parameters are not the pipeline's");
  Value *args = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) {
    args[i] = LLVMGetParam(function, i);
    const Symbol *parameter = entry->parameters.items[i];
    if (parameter->role != ROLE_BUFFER && type_is_bool(parameter->type))
      args[i] = LLVMBuildIsNotNull(u->builder, args[i], "");
  }
  LLVMBuildRet(u->builder,
               llvm_call_function(u, declare_host_function(u, variant, entry), args, count));
}

// Both are null with one target.
typedef struct Choice {
  Value table, metadata;
} Choice;

// Callers may ask for the metadata before `main`, which is too early to open a driver and choose a
// target. So its `target` field is filled in later, and only once, to avoid contention for its
// cache line.
static void publish_target(const Unit *u, const Choice *choice, Value name) {
  enum { TARGET_FIELD = 3 };
  Value field = LLVMBuildStructGEP2(u->builder, LLVMGlobalGetValueType(choice->metadata),
                                    choice->metadata, TARGET_FIELD, "");
  Value known = llvm_load(u, u->ptr, field, 8);
  LLVMSetOrdering(known, LLVMAtomicOrderingMonotonic);
  Value initial = LLVMGetAggregateElement(LLVMGetInitializer(choice->metadata), TARGET_FIELD);
  Guard first = llvm_guard(u, LLVMBuildICmp(u->builder, LLVMIntEQ, known, initial, ""));
  LLVMSetOrdering(llvm_store(u, name, field, 8), LLVMAtomicOrderingMonotonic);
  llvm_end_guard(u, first, NULL);
}

static Value define_direct(const Unit *u, const Choice *choice) {
  const Codegen *c = u->codegen;
  int count = c->signature.parameters.count;
  LLVMTypeRef *types = ir_array(u->ir, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) types[i] = c_type(u, &c->signature.parameters.items[i]);
  Value function = begin_public(u, PUBLIC_DIRECT, u->i32, types, count);
  if (!choice->table) {
    return_from_variant(u, &c->variants.items[0], function);
    return function;
  }
  bool has_context = !c->signature.parameters.items[0].argument;
  Value context = has_context ? LLVMGetParam(function, 0) : LLVMConstNull(u->ptr);
  Value chosen = llvm_call(u, "weft_choose", u->i32, VALUES(context, choice->table));
  Block failed = llvm_block(u);
  Value branch = LLVMBuildSwitch(u->builder, chosen, failed, c->variants.count);
  for (int i = 0; i < c->variants.count; i++) {
    Block block = llvm_block(u);
    LLVMAddCase(branch, llvm_i32(u, i), block);
    LLVMPositionBuilderAtEnd(u->builder, block);
    publish_target(u, choice, llvm_string(u, c->variants.items[i].module->target.name));
    return_from_variant(u, &c->variants.items[i], function);
  }
  LLVMPositionBuilderAtEnd(u->builder, failed);
  LLVMBuildRet(u->builder, chosen);
  return function;
}

static void define_argv(const Unit *u, Value direct) {
  const Signature *signature = &u->codegen->signature;
  Value function = begin_public(u, PUBLIC_ARGV, u->i32, TYPES(u->ptr));
  Value *args = ir_array(u->ir, Value, signature->parameters.count);
  for (int i = 0; i < signature->parameters.count; i++) {
    const Parameter *p = &signature->parameters.items[i];
    Value slot = llvm_element_address(u, u->ptr, LLVMGetParam(function, 0), llvm_i64(u, i));
    args[i] = llvm_load(u, u->ptr, slot, 8);
    if (p->kind == PARAMETER_SCALAR) args[i] = llvm_load(u, c_type(u, p), args[i], 1);
  }
  LLVMBuildRet(u->builder, llvm_call_function(u, direct, args, signature->parameters.count));
}

static void define_metadata_function(const Unit *u, Value table) {
  begin_public(u, PUBLIC_METADATA, u->ptr, NULL, 0);
  LLVMBuildRet(u->builder, table);
}

static void define_target_function(const Unit *u, const Choice *choice) {
  Value function = begin_public(u, PUBLIC_TARGET, u->ptr, TYPES(u->ptr));
  Value name =
      llvm_call(u, "weft_chosen", u->ptr, VALUES(choice->table, LLVMGetParam(function, 0)));
  Guard chosen = llvm_guard(u, LLVMBuildIsNotNull(u->builder, name, ""));
  publish_target(u, choice, name);
  llvm_end_guard(u, chosen, NULL);
  LLVMBuildRet(u->builder, name);
}

// NAME_measured has a byte for each argument after the user context, with a bit for each dimension
// that is `measured`. The Python package reads it to know where a call may be cut into pieces.
static void define_measured(const Unit *u) {
  Vec(char) masks = {0};
  vec_each (p, u->codegen->signature.parameters) {
    if (!p->argument) continue;
    const Func *buffer = p->argument->buffer;
    int mask = 0;
    for (int d = 0; buffer && d < buffer->dimensions; d++) mask |= buffer->shape[d].measured << d;
    ir_push(u->ir, &masks, (char)mask);
  }
  Value contents = LLVMConstStringInContext(u->context, masks.items, masks.count, true);
  Value global = LLVMAddGlobal(u->module, LLVMTypeOf(contents),
                               ir_format(u->ir, "%s_measured", u->codegen->signature.name));
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, true);
}

void translate_interface(Unit *u) {
  const Codegen *c = u->codegen;
  int count = c->variants.count;
  Value metadata = NULL, *gpu_modules = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) {
    const Variant *variant = &c->variants.items[i];
    metadata = define_metadata(u, variant);
    if (target_has_gpu(&variant->module->target)) gpu_modules[i] = define_gpu_module(u, variant);
  }
  Choice choice = {0};
  if (count > 1) choice = (Choice){define_choice(u, gpu_modules), define_common_metadata(u)};
  Value direct = define_direct(u, &choice);
  define_argv(u, direct);
  define_metadata_function(u, count > 1 ? choice.metadata : metadata);
  define_measured(u);
  if (count > 1) define_target_function(u, &choice);
}
