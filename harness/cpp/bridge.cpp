// Runs a C++ Generator inside a worker, and hands its Pipeline to Python as it is.
//
// Python can pass a Pipeline to other code in one way: to an autoscheduler. So this registers as
// one, takes each request from its parameters, and replaces the Pipeline that it was given.
// It is compiled with -fno-access-control, since Halide has no public list of GeneratorParams.

#include "sightings.h"

namespace {

using Request = std::map<std::string, std::string>;

std::map<std::string, GeneratorRegistry::GeneratorFactoryMap> libraries;
AbstractGeneratorPtr generator;
std::map<std::string, Parameter> scalars;

// The blocks of the user's code that ran while generating, each with the time of its last run.
thread_local std::map<void *, uint64_t> *visiting = nullptr;
std::map<void *, uint64_t> visited;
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

void name_arguments(std::ostream &reply) {
    for (const auto &each : generator->arginfos()) {
        bool is_scalar = each.dir == ArgInfoDirection::Input && each.kind == ArgInfoKind::Scalar;
        reply << each.name << (is_scalar ? "" : ".") << "\n";
    }
}

void name_outputs(std::ostream &reply) {
    for (const auto &each : generator->arginfos()) {
        if (each.dir != ArgInfoDirection::Output) {
            continue;
        }
        const std::vector<Func> funcs = generator->output_func(each.name);
        for (size_t at = 0; at < funcs.size(); at++) {
            const std::string index = funcs.size() > 1 ? "[" + std::to_string(at) + "]" : "";
            reply << funcs[at].name() << "\t" << each.name << "\t" << index << "\n";
        }
    }
}

Pipeline generate() {
    visited.clear();
    visiting = &visited;
    watching = true;
    std::shared_ptr<void> at_the_end(nullptr, [](void *) {
        visiting = nullptr;
        watching = false;
        std::fflush(stdout);  // A worker ends without doing so.
    });
    return generator->build_pipeline();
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
    } else if (verb == "name_arguments") {
        name_arguments(reply);
    } else if (verb == "name_outputs") {
        name_outputs(reply);
    } else if (verb == "generate") {
        pipeline = generate();
        for (const std::string &name : externs_of(pipeline)) {
            reply << name << "\n";
        }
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

// With -fsanitize-coverage=trace-pc, each block of the user's code starts by calling this.
extern "C" void __sanitizer_cov_trace_pc() {
    static uint64_t time = 0;
    if (auto *blocks = visiting; blocks && !std::uncaught_exceptions()) {
        visiting = nullptr;  // The map's code may be the user's copy of the same template.
        (*blocks)[__builtin_return_address(0)] = ++time;
        visiting = blocks;
    }
}
