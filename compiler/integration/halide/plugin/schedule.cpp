// Writes the directives that give Weft's stages the loops that Halide's have.
//
// Each is on a line of its own, so that ../directives.c can make a comment of one that Weft
// refuses.
#include "compiler/integration/halide/plugin/translator.h"

namespace weft {
namespace {

string last_part(const string &loop) { return loop.substr(loop.rfind('.') + 1); }
bool is_outermost(const string &loop) { return loop.find(Var::outermost().name()) == 0; }

vector<Definition> definitions_of(const Function &f) {
  vector<Definition> all = f.updates();
  if (f.has_pure_definition()) all.insert(all.begin(), f.definition());
  return all;
}

bool runs_on_gpu(const Definition &d) {
  for (const Specialization &s : d.specializations())
    if (runs_on_gpu(s.definition)) return true;
  const vector<Dim> &dims = d.schedule().dims();
  return std::any_of(dims.begin(), dims.end(), [](const Dim &dim) { return is_gpu(dim.for_type); });
}

} // namespace

// A stage's loops, as its directives so far have left them in Weft.
struct Nest {
  std::map<string, string> names; // By Halide's.
  vector<string> order;           // Halide's names, innermost first.
  vector<string> directives;
  bool names_all = false; // Even the vector loop, as something is computed there.

  vector<string>::iterator place_of(const string &loop) {
    return std::find(order.begin(), order.end(), loop);
  }

  // `usual` is for a loop that the generator has not named.
  const string &add_name(const string &loop, const string &usual, Names taken) {
    for (const string &other : order)
      if (names.count(other)) taken.add(names[other]);
    string given = given_name(last_part(loop));
    return names[loop] = taken.fresh(given.empty() ? usual : given);
  }
};

class Scheduler {
public:
  explicit Scheduler(Translator &t) : t(t) {}

  string write() {
    all.assign(t.order.rbegin(), t.order.rend());
    for (size_t i = 0; i < all.size(); i++) add_wrappers(*all[i]);
    for (const Entity *e : all) find_host(*e);
    for (const Entity *e : all)
      if (is_written(*e)) add_stages(*e);
    for (const Entity *e : all) {
      out += stages[e];
      if (is_written(*e) && !e->is_output) add_placement(*e);
    }
    return out;
  }

private:
  Translator &t;
  vector<Entity *> all; // Readers first, and then wrappers.
  std::map<const Entity *, string> stages;
  std::map<std::pair<const Entity *, int>, Nest> nests;
  std::map<const Entity *, const Entity *> hosts; // See find_host.
  string out;

  static bool is_written(const Entity &e) { return e.role != Entity::ALIAS && e.reduction.empty(); }

  string value(const Expr &e) {
    Context c = {t.globals};
    return one_line(
        t.terms.with_lets(t.terms.scope(t.term(substitute_in_all_lets(e), c)), t.globals));
  }

  static string stage_name(const Entity &e, int step) {
    return step < e.first_update
               ? e.name
               : e.name + ".update(" + std::to_string(step - e.first_update) + ")";
  }

  string name_of(const string &function) {
    return t.functions.count(function) ? t.functions[function]->name : given_name(function);
  }

  static string lacking(const string &directive) {
    return "# " + directive + ": Weft has no such directive\n";
  }

  void add_wrappers(const Entity &e) {
    std::map<string, vector<string>> readers; // By the wrapper's name.
    std::map<string, Function> wrappers;
    for (const auto &[reader, pointer] : e.function.schedule().wrappers()) {
      Function w(pointer);
      auto found = t.functions.find(reader);
      if (!reader.empty() && found == t.functions.end()) continue;
      wrappers[w.name()] = w;
      // A copy for an alias or a boundary's own repeat_edge has no reader to name.
      if (!reader.empty()) readers[w.name()].push_back(found->second->name);
    }
    Entity *source = e.role == Entity::ALIAS ? e.source : t.functions.at(e.function.name());
    for (const auto &[name, function] : wrappers) {
      Entity &w = *t.entity_of(function);
      if (!w.name.empty()) continue;
      string kind = function.is_wrapper() ? "in" : "clone_in";
      w.role = Entity::WRAPPER;
      w.name = t.globals.fresh(source->name + "_" + kind +
                               (readers[name].empty() ? "" : "_" + readers[name][0]));
      w.coordinates = (w.source = source)->coordinates;
      all.push_back(&w);
      out += w.name + " = " + source->name + "." + kind + "(" + joined(readers[name]) + ")\n";
    }
  }

  static bool is_inline(const Entity &e) {
    return !e.is_output && e.function.schedule().compute_level().is_inlined();
  }

  // Halide computes an inline function that has updates in its reader's innermost loop. Weft must
  // be told so, unless those updates have no directives and write only their own point.
  void find_host(const Entity &e) {
    bool is_pointwise = !has_directives(e.function);
    for (const Step &step : e.steps)
      for (const Expr &index : step.indices)
        is_pointwise &= index.as<Variable>() && e.function.is_pure_arg(index.as<Variable>()->name);
    if (!is_inline(e) || e.steps.size() < 2 || is_pointwise) return;
    const Entity *host = &e;
    while (is_inline(*host) && host->readers.size() == 1) host = *host->readers.begin();
    if (!is_inline(*host)) hosts[&e] = host;
  }

  bool is_host(const Entity &e) const {
    return std::any_of(hosts.begin(), hosts.end(),
                       [&](const auto &pair) { return pair.second == &e; });
  }

  static Nest first_nest(const Entity &e, int step, const Definition &d) {
    Nest n;
    for (const ReductionVariable &r : d.schedule().rvars()) {
      n.order.push_back(r.var);
      n.names[r.var] = (e.steps.empty() ? *e.source : e).steps[step].loops.at(r.var);
    }
    for (size_t i = 0; i < e.coordinates.size(); i++) {
      const auto *v = d.args()[i].as<Variable>();
      if (!v || v->name != e.function.args()[i]) continue;
      n.order.push_back(v->name);
      n.names[v->name] = e.coordinates[i];
    }
    return n;
  }

  void add_split(Nest &n, const Split &s, bool is_update) {
    auto at = n.place_of(s.split_type == Split::FuseVars ? s.inner : s.old_var);
    if (at == n.order.end()) return;
    string old = n.names[*at];
    if (s.split_type == Split::RenameVar) {
      n.names[ *at = s.outer] = old;
    } else if (s.split_type == Split::FuseVars) {
      if (n.place_of(s.outer) == n.order.end()) return;
      *at = s.old_var;
      n.order.erase(n.place_of(s.outer));
      n.directives.push_back("fuse(" +
                             joined({old, n.names[s.outer],
                                     n.add_name(s.old_var, old + n.names[s.outer], t.globals)}) +
                             ")");
    } else {
      *at = s.outer;
      n.order.insert(at, s.inner);
      bool keeps_name = last_part(s.outer) == last_part(s.old_var);
      string outer =
          keeps_name ? n.names[s.outer] = old : n.add_name(s.outer, old + "o", t.globals);
      vector<string> parts = {old, outer, n.add_name(s.inner, old + "i", t.globals),
                              value(s.factor)};
      bool shifts =
          s.tail == TailStrategy::ShiftInwards || s.tail == TailStrategy::ShiftInwardsAndBlend;
      bool rounds = s.tail == TailStrategy::RoundUp || s.tail == TailStrategy::RoundUpAndBlend;
      if (!is_update && !shifts && s.tail != TailStrategy::Auto)
        parts.emplace_back(rounds ? "round_up" : "guard");
      n.directives.push_back("split(" + joined(parts) + ")");
    }
  }

  // Halide vectorises both a sum's steps and its points to get dot products. Weft forms those from
  // serial steps around a vector of points.
  static bool make_steps_serial(vector<Dim> &dims) {
    auto is_vector = [](const Dim &d) { return d.for_type == ForType::Vectorized; };
    auto end = std::find_if(dims.begin(), dims.end(), [&](const Dim &d) {
      return !is_vector(d) && d.for_type != ForType::Unrolled;
    });
    if (!is_vector(dims[0]) || !dims[0].is_rvar() ||
        std::none_of(dims.begin(), end, [&](const Dim &d) { return is_vector(d) && !d.is_rvar(); }))
      return false;
    for (auto step =
             std::stable_partition(dims.begin(), end, [](const Dim &d) { return !d.is_rvar(); });
         step != end; ++step)
      if (is_vector(*step)) step->for_type = ForType::Serial;
    return true;
  }

  static void add_order(Nest &n, const vector<Dim> &dims) {
    vector<string> wanted, moved;
    for (const Dim &dim : dims)
      if (n.place_of(dim.var) != n.order.end()) wanted.push_back(dim.var);
    if (wanted.size() != n.order.size() || wanted == n.order) return;
    auto last = std::mismatch(wanted.rbegin(), wanted.rend(), n.order.rbegin()).first.base();
    for (auto at = std::mismatch(wanted.begin(), wanted.end(), n.order.begin()).first; at != last;
         ++at)
      moved.push_back(n.names[*at]);
    n.order = wanted;
    n.directives.push_back("reorder(" + joined(moved) + ")");
  }

  // `split(x, x, xi, 8)` and `vectorize(xi)` are `vectorize(x, 8)`, if nothing else names xi.
  static bool mark_by_splitting(Nest &n, const string &loop, const string &kind) {
    string own = n.names[loop], parent = n.names[loop.substr(0, loop.rfind('.'))];
    string head = "split(" + joined({parent, parent, own}) + ", ";
    auto mentions = [&](const string &d) {
      return d.find(" " + own + ",") != string::npos || d.find(" " + own + ")") != string::npos ||
             d.find("(" + own + ",") != string::npos;
    };
    auto split = std::find_if(n.directives.begin(), n.directives.end(), mentions);
    if (n.names_all || !given_name(last_part(loop)).empty() || split == n.directives.end() ||
        split->rfind(head, 0) != 0 || std::any_of(split + 1, n.directives.end(), mentions))
      return false;
    *split = kind + "(" + parent + ", " + split->substr(head.size());
    return true;
  }

  static void add_kinds(Nest &n, const vector<Dim> &dims) {
    std::map<string, vector<string>> on_gpu;
    bool has_vector = false, is_on_gpu = false;
    for (const Dim &dim : dims) {
      is_on_gpu |= is_gpu(dim.for_type);
      if (n.place_of(dim.var) == n.order.end()) continue;
      const string &name = n.names[dim.var];
      if (dim.for_type == ForType::Vectorized || dim.for_type == ForType::Unrolled) {
        // A Weft stage has one vector loop.
        string kind = dim.for_type == ForType::Vectorized && !std::exchange(has_vector, true)
                          ? "vectorize"
                          : "unroll";
        if (!mark_by_splitting(n, dim.var, kind))
          n.directives.push_back(kind.append("(" + name + ")"));
      }
      if (dim.for_type == ForType::Parallel) n.directives.push_back("parallel(" + name + ")");
      if (dim.for_type == ForType::GPUBlock) on_gpu["gpu_blocks"].push_back(name);
      if (dim.for_type == ForType::GPUThread) on_gpu["gpu_threads"].push_back(name);
      if (dim.for_type == ForType::GPULane) on_gpu["gpu_lanes"].push_back(name);
    }
    for (const auto &[kind, loops] : on_gpu)
      n.directives.push_back(kind + "(" + joined(loops) + ")");
    if (is_on_gpu && on_gpu.empty()) n.directives.emplace_back("gpu_single_thread()");
  }

  static string loop_named(const Nest &n, const string &variable) {
    for (const auto &[loop, name] : n.names)
      if (last_part(loop) == last_part(variable) &&
          std::count(n.order.begin(), n.order.end(), loop))
        return name;
    return "";
  }

  void add_prefetches(Nest &n, const StageSchedule &s) {
    for (const PrefetchDirective &p : s.prefetches()) {
      const Entity *e = t.buffers.count(p.name)     ? t.buffers[p.name]
                        : t.functions.count(p.name) ? t.functions[p.name]
                                                    : nullptr;
      if (e)
        n.directives.push_back(
            "prefetch(" +
            joined({(e->role == Entity::ALIAS ? e->source : e)->name, loop_named(n, p.at),
                    loop_named(n, p.from), value(p.offset)}) +
            ")");
    }
  }

  // A specialisation has all of its own directives, as it starts from the loops that it finds.
  string version(const Entity &e, int step, const Definition &d) {
    string text, stage = stage_name(e, step);
    for (const Specialization &s : d.specializations())
      if (s.failure_message.empty())
        text += stage + ".specialize(" + value(s.condition) + ") {\n" +
                version(e, step, s.definition) + "}\n";
      else
        text += lacking(stage + ".specialize_fail()");
    Nest n = first_nest(e, step, d);
    vector<Dim> dims = d.schedule().dims();
    n.names_all = is_host(e);
    bool is_parallel = std::any_of(dims.begin(), dims.end(), [](const Dim &dim) {
      return dim.is_rvar() && dim.is_unordered_parallel();
    });
    if (d.schedule().atomic() && (is_parallel || !make_steps_serial(dims)))
      n.directives.emplace_back("atomic()");
    for (const Split &s : d.schedule().splits()) add_split(n, s, step >= e.first_update);
    add_order(n, dims);
    add_kinds(n, dims);
    add_prefetches(n, d.schedule());
    for (const string &directive : n.directives) text.append(stage).append("." + directive + "\n");
    if (const LoopLevel &fused = d.schedule().fuse_level().level; !fused.is_inlined())
      text += "# " + stage + ".compute_with(" + joined({name_of(fused.func()), fused.var_name()}) +
              "): Weft does not fuse the loops of two functions\n";
    nests[{&e, step}] = n;
    return text;
  }

  void add_stages(const Entity &e) {
    vector<Definition> definitions = definitions_of(e.function);
    for (int step = e.is_in_place ? e.first_update : 0; step < static_cast<int>(definitions.size());
         step++)
      stages[&e] += version(e, step, definitions[step]);
  }

  // As in "compute_at(f, x)", for the verb "compute".
  string level(const string &verb, const LoopLevel &l) {
    if (l.is_root()) return verb + "_root()";
    auto found = t.functions.find(l.func());
    if (found == t.functions.end())
      return verb + "_at(" + given_name(l.func()) + ", " + l.var_name() + ")";
    const Entity &e = *found->second;
    const LoopLevel &own = e.function.schedule().compute_level();
    if (is_outermost(l.var_name()) && (e.is_output || !own.is_inlined()))
      return level(verb, e.is_output ? LoopLevel::root().lock() : own);
    for (int step = static_cast<int>(e.function.updates().size()); step >= 0; step--) {
      string loop = l.get_stage_index() < 0 || l.get_stage_index() == step
                        ? loop_named(nests[{&e, step}], l.var_name())
                        : "";
      bool is_last = step == static_cast<int>(e.function.updates().size());
      if (!loop.empty())
        return verb + "_at(" +
               joined({is_last || l.get_stage_index() < 0 ? e.name : stage_name(e, step), loop}) +
               ")";
    }
    return verb + "_at(" + joined({e.name, l.var_name()}) + ")";
  }

  // The extern's declaration then gives the order of its storage.
  static bool meets_extern(const Entity &e) {
    return e.role == Entity::EXTERN ||
           std::any_of(e.readers.begin(), e.readers.end(),
                       [](const Entity *r) { return r->role == Entity::EXTERN; });
  }

  vector<string> storage(const Entity &e) {
    static const std::map<MemoryType, string> memories = {{MemoryType::Stack, "stack"},
                                                          {MemoryType::Heap, "heap"},
                                                          {MemoryType::Register, "register"},
                                                          {MemoryType::GPUShared, "shared"}};
    const FuncSchedule &s = e.function.schedule();
    vector<string> list, order = storage_order(e);
    if (memories.count(s.memory_type()))
      list.push_back("store_in(" + memories.at(s.memory_type()) + ")");
    if (s.ring_buffer().defined()) list.push_back("ring_buffer(" + value(s.ring_buffer()) + ")");
    for (const StorageDim &d : s.storage_dims()) {
      string x = coordinate(e, d.var);
      if (d.alignment.defined())
        list.push_back("align_storage(" + joined({x, value(d.alignment)}) + ")");
      if (d.fold_factor.defined())
        list.push_back("fold_storage(" + joined({x, value(d.fold_factor)}) + ")");
    }
    if (order != e.coordinates && !meets_extern(e))
      list.push_back("reorder_storage(" + joined(order) + ")");
    for (const Bound &b : s.bounds()) {
      string x = coordinate(e, b.var);
      if (b.min.defined() && b.extent.defined())
        list.push_back("bound(" + joined({x, value(b.min), value(b.extent)}) + ")");
      else if (b.modulus.defined() && b.remainder.defined() && is_const_zero(b.remainder))
        list.push_back("align_bounds(" + joined({x, value(b.modulus)}) + ")");
      else if (b.modulus.defined() && b.remainder.defined())
        out += lacking(e.name + ".align_bounds(" +
                       joined({x, value(b.modulus), value(b.remainder)}) + ")");
      else if (b.modulus.defined())
        out += lacking(e.name + ".align_extent(" + joined({x, value(b.modulus)}) + ")");
      else
        out += "# " + e.name + ".bound_extent(" + joined({x, value(b.extent)}) +
               "): Weft infers that itself\n";
    }
    return list;
  }

  void add_placement(const Entity &e) {
    const FuncSchedule &s = e.function.schedule();
    const LoopLevel &compute = s.compute_level(), &store = s.store_level(),
                    &hoist = s.hoist_storage_level();
    if (s.memoized()) out += lacking(e.name + ".memoize()");
    if (s.async()) out += lacking(e.name + ".async()");
    if (compute.is_inlined()) {
      const Entity *host = hosts.count(&e) ? hosts[&e] : nullptr;
      Nest *n = host ? &nests[{host, static_cast<int>(host->function.updates().size())}] : nullptr;
      if (n && !n->order.empty())
        out += e.name + ".compute_at(" + joined({host->name, n->names[n->order[0]]}) + ")\n";
      else if (e.function.has_update_definition())
        out += e.name + ".compute_inline()\n";
      return;
    }
    vector<string> list = {level("compute", compute)};
    if (!store.is_inlined() && store != compute) list.push_back(level("store", store));
    if (!hoist.is_inlined() && !hoist.is_root() && hoist != store)
      list.push_back("hoist_storage" + level("", hoist).substr(strlen("_at")));
    for (const string &directive : storage(e)) list.push_back(directive);
    for (const string &directive : list) out += e.name + "." + directive + "\n";
  }
};

string Translator::schedule() { return Scheduler(*this).write(); }

bool Translator::uses_gpu() const {
  for (const Entity *e : order)
    for (const Definition &d : definitions_of(e->function))
      if (runs_on_gpu(d)) return true;
  return false;
}

} // namespace weft
