// Takes over from a generator's own command line, and writes its pipeline as a Weft file.
//
// The variable WEFT_IMPORT names a folder. Its file `request` has NAME=VALUE words that end with
// zeros: the generator's parameters, and those below that start with a dash. The result is
// `source`.
#include "compiler/integration/halide/plugin/translator.h"

#include <fstream>
#include <iostream>

namespace weft {
namespace {

struct Request {
  const GeneratorFactoryProvider &provider;
  GeneratorParamsMap parameters{};
  string generator{}, function{}, target{};
  bool keeps_schedules = false;
  std::set<string> scheduled{}; // Functions, for either kind of device.

  string take(const string &name) {
    auto node = parameters.extract(name);
    return node ? node.mapped() : "";
  }
};

// One instance of the generator, as text.
struct Version {
  std::unique_ptr<Translator> translator;
  string body;
};

void choose_generator(Request &r) {
  vector<string> all = r.provider.enumerate();
  if (r.generator.empty() && all.size() == 1) r.generator = all[0];
  if (std::count(all.begin(), all.end(), r.generator)) return;
  string list;
  for (const string &name : all) list += (list.empty() ? "; the choices are " : ", ") + name;
  throw Refusal((all.empty()           ? "no generator is registered"
                 : r.generator.empty() ? "say which generator with -g"
                                       : "no generator is called '" + r.generator + "'") +
                list);
}

Version instantiate(Request &r, const Target &target) {
  AutoschedulerParams automatic;
  GeneratorParamsMap own;
  for (const auto &[name, value] : r.parameters) {
    if (name == "autoscheduler")
      automatic.name = value;
    else if (name.rfind("autoscheduler.", 0) == 0)
      automatic.extra[name.substr(name.find('.') + 1)] = value;
    else
      own[name] = value;
  }
  reset_random_counters(); // They seed random_float(), and Halide's own command does this.
  AbstractGeneratorPtr generator =
      r.provider.create(r.generator, GeneratorContext(target, automatic));
  generator->set_generatorparam_values(own);
  Version v = {std::make_unique<Translator>(*generator, r.keeps_schedules, r.scheduled), ""};
  v.body = v.translator->body();
  return v;
}

// Nothing if the generator has no schedule for that kind of device.
string schedule_block(Translator &t, bool is_for_gpu) {
  string directives = t.uses_gpu() == is_for_gpu ? t.schedule() : "";
  return directives.empty()
             ? ""
             : "\n  schedule " + string(is_for_gpu ? "gpu" : "cpu") + " {\n" + directives + "  }\n";
}

Target without_gpu(Target target) {
  for (auto feature : {Target::CUDA, Target::Vulkan, Target::OpenCL, Target::Metal,
                       Target::D3D12Compute, Target::WebGPU})
    target.set_feature(feature, false);
  return target;
}

Target with_gpu(const Target &target) {
  return target.has_gpu_feature()
             ? target
             : target.with_feature(Target::CUDA).with_feature(Target::CUDACapability80);
}

string as_one_line(string text) {
  std::replace_if(text.begin(), text.end(), [](char c) { return c >= 0 && c < ' '; }, ' ');
  return text;
}

// This trial also notes which functions have directives there, to be spelled alike for a CPU.
string gpu_problem(Request &r, const Target &target) {
  try {
    instantiate(r, target);
    return "";
  } catch (const Halide::Error &error) {
    return as_one_line(error.what());
  } catch (const std::exception &error) {
    return as_one_line(error.what());
  }
}

string heading(const Request &r) {
  string text = "# Imported from the Halide generator " + r.generator + ", with target=" + r.target;
  for (const auto &[name, value] : r.parameters) text.append(" " + name).append("=" + value);
  return as_one_line(text) + "\n";
}

string import(Request &r) {
  choose_generator(r);
  string wanted = r.function.empty() ? r.generator : r.function;
  wanted = wanted.substr(wanted.rfind(':') + 1);
  string name = Names().fresh(wanted), notes;
  if (name != wanted) notes = "# Weft has taken the name, so compile this with -f " + wanted + "\n";
  Target target(r.target);
  string for_gpu = r.keeps_schedules ? gpu_problem(r, with_gpu(target)) : "";
  if (!for_gpu.empty()) notes += "# For a GPU, the generator fails: " + for_gpu + "\n";
  Version first = instantiate(r, r.keeps_schedules ? without_gpu(target) : target);
  string algorithm = first.translator->signature(name) + first.body, pipelines = algorithm;
  auto declarations = first.translator->declarations;
  if (r.keeps_schedules) pipelines += schedule_block(*first.translator, false);
  if (r.keeps_schedules && for_gpu.empty()) {
    Version second = instantiate(r, with_gpu(target));
    string block = schedule_block(*second.translator, true);
    if (!block.empty() && second.translator->signature(name) + second.body != algorithm) {
      pipelines += "}\n\n# For a GPU, the generator's pipeline differs. Compile it with -g " +
                   name + "_gpu -f " + wanted + "\n" + second.translator->signature(name + "_gpu") +
                   second.body;
      declarations.merge(second.translator->declarations);
    }
    pipelines += block;
  }
  string text = heading(r) + notes + "\n";
  for (const auto &declaration : declarations) text += declaration.second + "\n";
  return text + pipelines + "}\n";
}

[[noreturn]] void serve(const GeneratorFactoryProvider &provider) {
  string folder = getenv("WEFT_IMPORT"), problem;
  Request r = {provider};
  std::ifstream words(folder + "/request");
  for (string word; std::getline(words, word, '\0');)
    r.parameters[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  r.generator = r.take("-g");
  r.function = r.take("-f");
  r.target = r.take("-target");
  r.keeps_schedules = !r.take("-schedules").empty();
  try {
    string source;
    run_with_large_stack([&] { source = import(r); });
    if (!(std::ofstream(folder + "/source") << source << std::flush) ||
        !(std::ofstream(folder + "/generator") << r.generator << std::flush))
      problem = "cannot write to " + folder;
  } catch (const Halide::Error &error) {
    problem = string("Halide says: ") + error.what();
  } catch (const std::exception &error) {
    problem = error.what();
  }
  if (!problem.empty())
    std::ofstream(folder + "/problem") << problem.substr(0, problem.find_last_not_of('\n') + 1);
  std::cout.flush();
  _Exit(!problem.empty());
}

// A generator that is a program loads this with `-p`, once it has registered its classes.
const bool has_registry = [] {
  if (!get_registered_generators().enumerate().empty()) serve(get_registered_generators());
  return false;
}();

} // namespace
} // namespace weft

// Python's generators are in no registry. But this is loaded before Halide is, so `halide.main()`
// hands them to this definition instead of Halide's.
int Halide::Internal::generate_filter_main(int, char **, const GeneratorFactoryProvider &provider) {
  weft::serve(provider);
}
