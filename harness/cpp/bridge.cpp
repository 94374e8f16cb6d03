// Runs a C++ Generator inside a worker, and hands its Pipeline to Python as it is.
//
// Python can pass a Pipeline to other code in one way: to an autoscheduler. So this registers as
// one, takes each request from its parameters, and replaces the Pipeline that it was given.
// It is compiled with -fno-access-control, since Halide has no public list of GeneratorParams.

#include "Halide.h"

#include <dlfcn.h>
#include <execinfo.h>

using namespace Halide;
using namespace Halide::Internal;

namespace {

using Request = std::map<std::string, std::string>;

std::map<std::string, GeneratorRegistry::GeneratorFactoryMap> libraries;
AbstractGeneratorPtr generator;
std::map<std::string, Parameter> scalars;

// The blocks of the user's code that ran while generating, each with the time of its last run.
thread_local std::map<void *, uint64_t> *visiting = nullptr;
std::map<void *, uint64_t> visited;
// A call from the user's code, with Halide's name for what it acted on or made.
struct Sighting {
    std::string method, name;
    uint64_t number;  // A Func's stage, or an RVar's dimension.
    std::vector<void *> stack;
};
std::vector<Sighting> seen;
size_t seen_in_globals = 0;

void *open_library(const std::string &path, int scope) {
    void *library = dlopen(path.c_str(), RTLD_NOW | scope);
    if (!library) {
        throw std::runtime_error(dlerror());
    }
    return library;
}

// Each library keeps its own Generators, since two may use the same name.
void load(Request &request, std::ostream &reply) {
    seen.resize(seen_in_globals);  // Forget those of an earlier Generator.
    open_library(request["library"], RTLD_LOCAL);
    seen_in_globals = seen.size();
    auto &factories = libraries[request["library"]];
    factories.merge(GeneratorRegistry::get_registry().factories);
    for (const auto &each : factories) {
        reply << each.first << "\n";
    }
}

std::string default_of(const GeneratorParamBase &param) {
    try {
        return param.get_default_value();
    } catch (const Error &) {  // Halide cannot spell every LoopLevel.
        return "";
    }
}

void create(Request &request, const Target &target, std::ostream &reply) {
    GeneratorContext context(target, AutoschedulerParams(request["autoscheduler"]));
    generator = libraries.at(request["library"]).at(request["name"])(context);
    auto &base = static_cast<GeneratorBase &>(*generator);
    base.phase = GeneratorBase::ConfigureCalled;  // Until then, values cannot be read.
    for (GeneratorParamBase *each : base.param_info().generator_params()) {
        if (!each->is_synthetic_param() && each != &base.target && each != &base.autoscheduler_) {
            reply << each->name() << "=" << default_of(*each) << "\n";
        }
    }
    base.phase = GeneratorBase::Created;
}

void name_scalars(std::ostream &reply) {
    for (const auto &each : generator->arginfos()) {
        if (each.dir == ArgInfoDirection::Input && each.kind == ArgInfoKind::Scalar) {
            reply << each.name << "\n";
        }
    }
}

Pipeline generate() {
    visited.clear();
    visiting = &visited;
    std::shared_ptr<void> at_the_end(nullptr, [](void *) {
        visiting = nullptr;
        std::fflush(stdout);  // A worker ends without doing so.
    });
    return generator->build_pipeline();
}

// The extern stages and functions that the JIT will look for in the user's code.
void name_externs(const Pipeline &pipeline, Request &request, std::ostream &reply) {
    struct Calls : IRGraphVisitor {
        using IRGraphVisitor::visit;
        void *library;
        std::set<std::string> names;
        void visit(const Call *call) override {
            IRGraphVisitor::visit(call);
            if (call->call_type == Call::ExternCPlusPlus ||
                (call->is_extern() && dlsym(library, call->name.c_str()))) {
                names.insert(call->name);
            }
        }
    } calls;
    calls.library = open_library(request["library"], RTLD_LOCAL);
    for (const Func &output : pipeline.outputs()) {
        for (const auto &[_, func] : find_transitive_calls(output.function())) {
            func.accept(&calls);
            if (func.has_extern_definition()) {
                calls.names.insert(func.extern_function_name());
            }
        }
    }
    for (const std::string &name : calls.names) {
        reply << name << "\n";
    }
}

// Lets the JIT find a library's functions. Its Generators are not wanted.
void offer(Request &request) {
    open_library(request["library"], RTLD_GLOBAL);
    GeneratorRegistry::get_registry().factories.clear();
}

// The pipeline itself does not name a scalar that is unused, or that only a constraint uses.
void require_scalars(Pipeline &carrier) {
    for (const auto &each : generator->arginfos()) {
        if (each.dir == ArgInfoDirection::Input && each.kind == ArgInfoKind::Scalar) {
            for (const Parameter &scalar : generator->input_parameter(each.name)) {
                scalars[scalar.name()] = scalar;
                carrier.add_requirement(
                    reinterpret(scalar.type().with_code(Type::UInt),
                                Variable::make(scalar.type(), scalar.name(), scalar)) == 0);
            }
        }
    }
}

void set_scalar(Parameter &scalar, const std::string &text) {
    Type type = scalar.type();
    halide_scalar_value_t value;
    if (type == Float(64)) {
        value.u.f64 = std::strtod(text.c_str(), nullptr);
    } else if (type == Float(32)) {
        value.u.f32 = std::strtof(text.c_str(), nullptr);
    } else if (type.is_float()) {
        double number = std::strtod(text.c_str(), nullptr);
        value.u.u16 = type.is_bfloat() ? bfloat16_t(number).to_bits() : float16_t(number).to_bits();
    } else {
        value.u.u64 = std::stoull(text);  // A negative number wraps, and narrower types overlap.
    }
    scalar.set_scalar(type, value);
}

// With those addresses of its stack that lie in the user's library.
void describe(const Sighting &call, Request &request, std::ostream &reply) {
    if (call.name.find_first_of("\t\n") != std::string::npos) {
        return;
    }
    reply << call.method << "\t" << call.name << "\t" << call.number << "\t" << std::hex;
    for (void *address : call.stack) {
        Dl_info found;
        if (dladdr(address, &found) && found.dli_fname == request["library"]) {
            reply << (char *)address - (char *)found.dli_fbase - 1 << " ";
        }
    }
    reply << std::dec << "\n";
}

void note(const char *method, const std::string &name, size_t number) {
    if (visiting) {
        std::vector<void *> stack(64);
        stack.resize(backtrace(stack.data(), stack.size()));
        seen.push_back({method, name, number, stack});
    }
}

void note(const char *method, const Func &func) {
    note(method, func.name(), 0);
}

void note(const char *method, const Stage &stage) {
    note(method, stage.function.name(), stage.stage_index);
}

void note(const char *method, const RDom &domain) {
    for (int axis = 0; axis < domain.dimensions(); axis++) {
        note(method, domain[axis].name(), axis);
    }
}

using Word = void *;

// Calls Halide's own method, and notes the Func or Stage that it gives, or else the one it acts on.
template<typename Result, typename Self, typename... Words>
Result watched(const char *method, void *original, Self *self, Words... words) {
    Result result = reinterpret_cast<Result (*)(Self *, Words...)>(original)(self, words...);
    if constexpr (std::is_same_v<Result, Word>) {
        note(method, *self);
    } else {
        note(method, result);
    }
    return result;
}

void serve(const Pipeline &given, const Target &target, const AutoschedulerParams &params,
           AutoSchedulerResults *results) {
    Request request = params.extra;
    Pipeline &pipeline = const_cast<Pipeline &>(given);
    std::ostringstream reply;
    const std::string verb = request["verb"];
    if (verb == "load") {
        load(request, reply);
    } else if (verb == "create") {
        create(request, target, reply);
    } else if (verb == "set_param") {
        generator->set_generatorparam_value(request["name"], request["value"]);
    } else if (verb == "name_scalars") {
        name_scalars(reply);
    } else if (verb == "generate") {
        pipeline = generate();
        name_externs(pipeline, request, reply);
    } else if (verb == "offer") {
        offer(request);
    } else if (verb == "require_scalars") {
        require_scalars(pipeline);
    } else if (verb == "set_scalar") {
        set_scalar(scalars.at(request["name"]), request["value"]);
    } else if (verb == "name_visited") {
        for (const auto &[address, time] : visited) {
            describe({"ran", "", time, {address}}, request, reply);
        }
    } else if (verb == "name_seen") {
        for (const Sighting &call : seen) {
            describe(call, request, reply);
        }
    }
    results->schedule_source = reply.str();
}

const bool registered = (Pipeline::add_autoscheduler("halide_viz_bridge", serve), true);

}  // namespace

// These do what Halide's own do. The user's code is linked to them first.
Func::Func() : func(unique_name('f')) {
    seen.push_back({"unnamed", name(), 0, {__builtin_return_address(0)}});
}

Var::Var() : e(Variable::make(Int(32), unique_name('v'))) {
    seen.push_back({"unnamed", name(), 0, {__builtin_return_address(0)}});
}

// bridge.py defines WATCHED as a WATCH for each method that defines or schedules. Whatever their
// types, the arguments of those are integers or pointers, and the longest gpu_tile has fourteen.
// So one signature passes on those of all, and a method with fewer ignores the rest.
#define WATCH(Result, Self, method, symbol)                                                        \
    extern "C" Result symbol(Self *self, Word a, Word b, Word c, Word d, Word e, Word f, Word g,   \
                             Word h, Word i, Word j, Word k, Word l, Word m, Word n) {             \
        static void *original = dlsym(RTLD_NEXT, #symbol);                                         \
        return watched<Result>(#method, original, self, a, b, c, d, e, f, g, h, i, j, k, l, m, n); \
    }
WATCHED

// With -fsanitize-coverage=trace-pc, each block of the user's code starts by calling this.
extern "C" void __sanitizer_cov_trace_pc() {
    static uint64_t time = 0;
    if (auto *blocks = visiting; blocks && !std::uncaught_exceptions()) {
        visiting = nullptr;  // The map's code may be the user's copy of the same template.
        (*blocks)[__builtin_return_address(0)] = ++time;
        visiting = blocks;
    }
}
