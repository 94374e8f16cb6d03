// Is loaded ahead of Halide's library in a recorded program, and writes down each run that the
// program asks the JIT for, with its pipeline and its inputs. The run itself goes ahead as it is.
//
// Halide's library may bind its own calls inside itself, so each public way in is defined here.
// It writes the journal of recording/journal.py, with a stack in place of each line of source.

#include "sightings.h"

#include <chrono>
#include <fcntl.h>
#include <fstream>
#include <link.h>
#include <unistd.h>

namespace {

using Clock = std::chrono::steady_clock;
using Bytes = std::vector<uint8_t>;
using Buffers = std::vector<halide_buffer_t *>;

// JSON.

std::string as_json(const std::string &text) {
    std::string result = "\"";
    for (unsigned char each : text) {
        char escaped[8];
        snprintf(escaped, sizeof(escaped), each < ' ' || each == '"' || each == '\\' ? "\\u%04x" : "%c", each);
        result += escaped;
    }
    return result + "\"";
}

std::string list(const std::vector<std::string> &items) {
    std::string result;
    for (const std::string &each : items) {
        result += (result.empty() ? "" : ",") + each;
    }
    return "[" + result + "]";
}

std::string object(const std::map<std::string, std::string> &fields) {
    std::string result;
    for (const auto &[name, value] : fields) {
        result += (result.empty() ? "" : ",") + as_json(name) + ":" + value;
    }
    return "{" + result + "}";
}

std::string seconds_since(Clock::time_point start) {
    // Whole nanoseconds, since the program's locale may write a fraction with a comma.
    return std::to_string(std::chrono::nanoseconds(Clock::now() - start).count()) + "e-9";
}

// What a Callable was compiled from.
struct Compiled {
    Callable callable;
    Pipeline pipeline;
    Target target;
    Bytes serialized;
    std::string seconds;
};

// It is never destroyed, since a program may run a pipeline as it exits.
struct Recorder {
    std::string folder = getenv("HALIDE_VIZ_JOURNAL");
    size_t most_runs = 0, most_distinct_runs = 0;
    std::recursive_mutex mutex;
    size_t runs = 0, entries = 0, compilations = 0;
    std::set<std::string> files, distinct_runs;
    std::map<void *, size_t> builds;  // The compilation that each Pipeline last had.
    std::map<void *, Compiled> callables;
    std::map<std::string, std::string> packed;  // Files by `state_of`, since a Func last changed.

    Recorder() {
        std::ifstream(folder + "/room") >> most_runs >> most_distinct_runs;
    }

    bool has_room() const {
        return runs < most_runs && distinct_runs.size() <= most_distinct_runs;
    }

    void write_file(const std::string &name, std::string_view content, int mode) const {
        int file = open((folder + "/" + name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | mode, 0600);
        for (ssize_t written = 0; !content.empty() && written >= 0; content.remove_prefix(std::max<ssize_t>(written, 0))) {
            written = write(file, content.data(), content.size());
        }
        close(file);
    }

    void log(const std::string &file, const std::vector<std::string> &items) const {
        write_file(file, list(items) + "\n", O_APPEND);
    }

    // Gives the name of a file that `content` makes, which is called only for a new identity.
    std::string keep(std::string_view identity, const std::string &form, const std::function<std::string()> &content) {
        std::hash<std::string_view> hash;
        std::string name = std::to_string(hash(identity)) + "-" + std::to_string(hash(form));
        if (files.insert(name).second) {
            write_file(name, content(), 0);
        }
        return as_json(name);
    }

    std::string keep(std::string_view content) {
        return keep(content, "", [&] { return std::string(content); });
    }
} &recorder = *new Recorder;

thread_local bool realizing = false;

using Lock = std::lock_guard<std::recursive_mutex>;

// The program's children get the environment that they would have had.
const bool started = [] {
    const char *theirs = getenv("HALIDE_VIZ_THEIR_PRELOAD");
    *theirs ? setenv("LD_PRELOAD", theirs, 1) : unsetenv("LD_PRELOAD");
    return watching = true;
}();

// Halide's own definition of the function that calls this.
template<typename Function>
__attribute__((noinline)) Function *original() {
    Dl_info caller;
    dladdr(__builtin_return_address(0), &caller);
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, caller.dli_sname));
}

// Each address as its file, which is empty for the program, and its place in that.
std::string describe(const std::vector<void *> &stack) {
    std::vector<std::string> frames;
    for (void *address : stack) {
        Dl_info symbol;
        link_map *file;
        if (dladdr1(address, &symbol, (void **)&file, RTLD_DL_LINKMAP)) {
            frames.push_back(list({as_json(file->l_name), std::to_string((uintptr_t)address - file->l_addr - 1)}));
        }
    }
    return list(frames);
}

void log_sightings() {
    std::lock_guard<std::mutex> lock(seen_mutex);
    for (const Sighting &each : seen) {
        recorder.packed.clear();
        if (!watching) {
            break;
        }
        recorder.log("seen", {describe(each.stack), as_json(each.method), as_json(each.name), std::to_string(each.number)});
    }
    seen.clear();
}

std::string file_of(const Bytes &bytes) {
    return object({{"$file", recorder.keep({(const char *)bytes.data(), bytes.size()})}});
}

// With the first dimension innermost, and a bfloat16 as the upper half of a float32.
std::string values_of(const halide_buffer_t &raw) {
    size_t bytes = raw.type.bytes(), padding = raw.type.code == halide_type_bfloat ? 2 : 0;
    std::string values(raw.number_of_elements() * (padding + bytes), 0);
    char *next = values.data();
    std::function<void(const uint8_t *, int)> copy = [&](const uint8_t *from, int axis) {
        halide_dimension_t dim = axis < 0 ? halide_dimension_t(0, 1, 0) : raw.dim[axis];
        for (int at = 0; at < dim.extent; at++, from += ptrdiff_t(dim.stride) * ptrdiff_t(bytes)) {
            if (axis > 0) {
                copy(from, axis - 1);
            } else {
                next = (char *)memcpy(next + padding, from, bytes) + bytes;
            }
        }
    };
    copy(raw.host, raw.dimensions - 1);
    return values;
}

// Fetches them from a device, if they are there.
bool has_values(halide_buffer_t *raw) {
    if (raw->device_dirty()) {
        raw->device_interface->copy_to_host(nullptr, raw);
    }
    return raw->host && raw->number_of_elements();
}

std::string pack_buffer(halide_buffer_t *raw, bool with_values) {
    std::vector<std::string> mins, extents, strides;
    for (int axis = 0; axis < raw->dimensions; axis++) {
        mins.push_back(std::to_string(raw->dim[axis].min));
        extents.push_back(std::to_string(raw->dim[axis].extent));
        strides.push_back(std::to_string(raw->dim[axis].stride));
    }
    std::string type = list({std::to_string(raw->type.code), std::to_string(raw->type.bits)});
    std::string values = recorder.keep("");
    if (with_values && has_values(raw)) {
        std::string_view memory((const char *)raw->begin(), raw->size_in_bytes());
        values = recorder.keep(memory, type + list(extents) + list(strides), [&] { return values_of(*raw); });
    }
    return list({type, list(mins), list(extents), list(strides), object({{"$file", values}})});
}

// A + or - for each floating-point zero, from left to right. Serializing loses those.
std::string signs_in(const std::vector<Expr> &values) {
    struct Zeros : IRVisitor {
        using IRVisitor::visit;
        std::string signs;
        void visit(const FloatImm *constant) override {
            signs += constant->value != 0 ? "" : std::signbit(constant->value) ? "-" : "+";
        }
    } zeros;
    for (const Expr &each : values) {
        each.accept(&zeros);
    }
    return zeros.signs;
}

std::string zero_signs(const Pipeline &pipeline) {
    std::map<std::string, std::string> found;
    for (const auto &[name, func] : funcs_of(pipeline)) {
        std::vector<std::string> stages = {as_json(signs_in(func.values()))};
        for (const Definition &update : func.updates()) {
            stages.push_back(as_json(signs_in(update.values())));
        }
        if (list(stages).find('-') != std::string::npos) {
            found[name] = list(stages);
        }
    }
    return object(found);
}

// One call of a pipeline.
struct Run {
    Pipeline pipeline;
    Target target;
    std::string compile_seconds = "0";
    size_t build = 0;
    std::vector<int32_t> sizes;
    Buffers outputs;
    // Only a Callable has these two.
    std::map<std::string, const void *> arguments;
    const Bytes *as_compiled = nullptr;
};

// All that can differ between two runs of unchanged Funcs. It takes one reading of the inputs, where
// serializing copies each plain Buffer several times, which would spoil a program's own timings.
std::string state_of(const Run &run) {
    std::string state;
    auto add = [&](const void *start, size_t bytes) {
        state += std::to_string(std::hash<std::string_view>()({(const char *)start, bytes})) + " ";
    };
    auto add_buffer = [&](halide_buffer_t *raw, bool with_values) {
        add(raw->dim, raw->dimensions * sizeof(*raw->dim));
        add(&raw->type, sizeof(raw->type));
        if (with_values && has_values(raw)) {
            add(raw->begin(), raw->size_in_bytes());
        }
    };
    add(&run.build, sizeof(run.build));
    add(&run.as_compiled, sizeof(run.as_compiled));
    for (halide_buffer_t *each : run.outputs) {
        add_buffer(each, false);
    }
    std::vector<Function> outputs;
    for (const Func &each : run.pipeline.outputs()) {
        outputs.push_back(each.function());
    }
    for (auto &[argument, parameter, embedded] : infer_arguments(Stmt(), outputs)) {
        auto given = run.arguments.find(argument.name);
        if (argument.is_scalar()) {
            bool is_given = given != run.arguments.end();
            if (is_given || parameter.has_scalar_value()) {
                add(is_given ? given->second : parameter.read_only_scalar_address(), argument.type.bytes());
            }
        } else if (given != run.arguments.end() && given->second) {
            add_buffer((halide_buffer_t *)given->second, true);
        } else if (Buffer<> bound = parameter.defined() ? parameter.buffer() : embedded; bound.defined()) {
            add_buffer(bound.raw_buffer(), true);
        }
        state += ",";
    }
    return state;
}

// What `pack` in subject/portable.py does for a pipeline in Python. Gives its file.
std::string pack(const Run &run) {
    std::string state = state_of(run);
    if (recorder.packed.count(state)) {
        return recorder.packed.at(state);
    }
    Bytes serialized, expressions;
    std::map<std::string, Parameter> parameters, packed;
    serialize_pipeline(run.pipeline, serialized, parameters);
    serialized = run.as_compiled && !run.as_compiled->empty() ? *run.as_compiled : serialized;
    Pipeline carrier = deserialize_pipeline(recorder.folder + "/blank", {});
    std::vector<std::string> facts, negative_zeros, outputs;
    std::map<std::string, std::string> alignments, inputs;
    do {
        for (auto &[name, parameter] : parameters) {
            if (!packed.emplace(name, parameter).second) {
                continue;
            }
            auto add = [&, &name = name](const char *what, const Expr &value, const std::string &axis = "null") {
                if (value.defined()) {
                    facts.push_back(list({as_json(name), as_json(what), axis}));
                    carrier.add_requirement(value == value);
                }
            };
            const void *given = run.arguments.count(name) ? run.arguments.at(name) : nullptr;
            if (parameter.is_buffer()) {
                alignments[name] = std::to_string(parameter.host_alignment());
                if (given || parameter.buffer().defined()) {
                    auto *raw = given ? (halide_buffer_t *)given : parameter.buffer().raw_buffer();
                    inputs[name] = pack_buffer(raw, true);
                }
                for (int axis = 0; axis < parameter.dimensions(); axis++) {
                    std::string at = std::to_string(axis);
                    add("min_constraint", parameter.min_constraint(axis), at);
                    add("extent_constraint", parameter.extent_constraint(axis), at);
                    add("stride_constraint", parameter.stride_constraint(axis), at);
                    add("min_constraint_estimate", parameter.min_constraint_estimate(axis), at);
                    add("extent_constraint_estimate", parameter.extent_constraint_estimate(axis), at);
                }
            } else if (!parameter.type().is_handle()) {
                Parameter holder = given ? Parameter(parameter.type(), false, 0, name) : parameter;
                if (given) {
                    halide_scalar_value_t value;
                    memcpy(&value.u, given, parameter.type().bytes());
                    holder.set_scalar(parameter.type(), value);
                }
                add("value", holder.has_scalar_value() ? holder.scalar_expr() : Expr());
                if (holder.has_scalar_value() && signs_in({holder.scalar_expr()}) == "-") {
                    negative_zeros.push_back(as_json(name));
                }
                add("min_value", parameter.min_value());
                add("max_value", parameter.max_value());
                add("estimate", parameter.estimate());
            }
        }
        // A constraint may name a parameter that nothing else does.
        std::map<std::string, Parameter> named;
        serialize_pipeline(carrier, expressions, named);
        parameters.merge(named);
    } while (packed.size() < parameters.size());

    // Only `undef` shows what an output held before.
    bool reads_outputs = memmem(serialized.data(), serialized.size(), "undef", 5);
    for (halide_buffer_t *each : run.outputs) {
        outputs.push_back(pack_buffer(each, reads_outputs));
    }
    std::string file = recorder.keep(object({{"pipeline", file_of(serialized)},
                                             {"zero_signs", zero_signs(run.pipeline)},
                                             {"negative_zeros", list(negative_zeros)},
                                             {"expressions", file_of(expressions)},
                                             {"facts", list(facts)},
                                             {"alignments", object(alignments)},
                                             {"inputs", object(inputs)},
                                             {"outputs", list(outputs)}}));
    if (!reads_outputs) {
        recorder.packed[state] = file;
    }
    return file;
}

// Its size as it was asked for, or else that of the output with the most dimensions.
std::string size_of(const Run &run) {
    std::vector<std::string> extents;
    for (int32_t each : run.sizes) {
        extents.push_back(std::to_string(each));
    }
    for (const halide_buffer_t *each : run.outputs) {
        for (int axis = extents.size(); axis < each->dimensions; axis++) {
            extents.push_back(std::to_string(each->dim[axis].extent));
        }
    }
    return list(extents);
}

// A line of the journal.
struct Entry {
    std::string key, stack = "[]", file = "\"\"", error;

    Entry() {
        Lock lock(recorder.mutex);
        key = as_json(std::to_string(getpid()) + "-" + std::to_string(recorder.entries++));
    }

    void add(const Run &run, const std::string &run_seconds = "null") const {
        std::string gpu_target = run.target.has_gpu_feature() ? as_json(run.target.to_string()) : "null";
        std::string build = as_json(run.build ? std::to_string(run.build) : "");
        std::string reason = as_json(starts_with(error, "Error: ") ? error.substr(7) : error);
        recorder.log("runs", {key, list({stack, file, size_of(run), gpu_target, run.compile_seconds, build, run_seconds, reason})});
    }
};

// Writes an event as Halide's runtime does. The program's own traces still go where they did.
int32_t write_packet(JITUserContext *, const halide_trace_event_t *event) {
    static FILE *trace = fopen((recorder.folder + "/trace").c_str(), "ae");
    static int32_t events = 0;
    Lock lock(recorder.mutex);
    size_t value_bytes = event->type.lanes * event->type.bytes();
    std::string body((const char *)event->coordinates, event->dimensions * sizeof(int32_t));
    body += event->value ? std::string((const char *)event->value, value_bytes) : std::string(value_bytes, 0);
    body += std::string(event->func) + '\0' + (event->trace_tag ? event->trace_tag : "") + '\0';
    body.resize((body.size() + 3) / 4 * 4);
    halide_trace_packet_t header = {uint32_t(sizeof(header) + body.size()), ++events, event->type, event->event,
                                    event->parent_id, event->value_index, event->dimensions};
    fwrite(&header, sizeof(header), 1, trace);
    fwrite(body.data(), body.size(), 1, trace);
    if (event->event == halide_trace_end_pipeline) {
        fflush(trace);
    }
    return events;
}

// No copy can run without the program's own functions, so such a pipeline is traced where it is.
bool trace_in_place(Pipeline &pipeline, Target &target) {
    std::set<std::string> externs = externs_of(pipeline);
    auto &handler = pipeline.jit_handlers().custom_trace;
    if (externs.empty() || target.has_gpu_feature() || (handler && handler != write_packet)) {
        return false;
    }
    handler = write_packet;
    target.set_features({Target::TraceLoads, Target::TraceStores, Target::TraceRealizations});
    Entry entry;
    entry.stack = describe(stack_here());
    entry.error = "no copy of the pipeline can call the program's " + *externs.begin() +
                  ", so the program's own run was traced. It was slower, and some figures are unknown.";
    entry.add({});
    return true;
}

// The run is noted before it starts, in case it ends the process.
template<typename Call>
auto recorded(const Run &run, Call call) {
    auto is_query = [](const halide_buffer_t *each) { return !each || each->is_bounds_query(); };
    if (std::any_of(run.outputs.begin(), run.outputs.end(), is_query)) {
        return call();
    }
    Entry entry;
    {
        Lock lock(recorder.mutex);
        watching = recorder.has_room();
        log_sightings();
        if (watching) {
            entry.stack = describe(stack_here());
            try {
                recorder.distinct_runs.insert(entry.file = pack(run));
            } catch (const Error &raised) {
                entry.error = std::string("cannot copy the pipeline: ") + raised.what();
            }
        }
        recorder.runs++;
    }
    entry.add(run);
    Clock::time_point start = Clock::now();
    auto end = [&](const std::string &error) {
        entry.error = entry.file == "\"\"" ? entry.error : error;
        entry.add(run, seconds_since(start));
    };
    try {
        auto result = call();
        if constexpr (std::is_same_v<decltype(result), int>) {
            end(result ? "It returned " + std::to_string(result) + "." : "");
        } else {
            end("");
        }
        return result;
    } catch (const Error &raised) {
        end(raised.what());
        throw;
    } catch (...) {  // From one of the program's own handlers.
        end("It threw an exception.");
        throw;
    }
}

// `call` takes the target. It would compile first: done apart, that can be timed.
template<typename Call>
auto realized(Run run, Call call) {
    Pipeline &pipeline = run.pipeline;
    Target given = run.target;
    if (!pipeline.defined()) {
        return call(given);
    }
    Target earlier = pipeline.get_compiled_jit_target();
    if (run.target.has_unknowns()) {
        run.target = earlier.has_unknowns() ? get_jit_target_from_environment() : earlier;
    }
    if (trace_in_place(pipeline, run.target)) {
        return call(run.target);
    }
    ScopedValue<bool> inside(realizing, true);
    Clock::time_point start = Clock::now();
    pipeline.compile_jit(given);
    bool compiled = pipeline.get_compiled_jit_target() != earlier;
    run.compile_seconds = compiled ? seconds_since(start) : "0";
    {
        Lock lock(recorder.mutex);
        size_t &build = recorder.builds[pipeline.contents.get()];
        run.build = build = (compiled || !build) ? ++recorder.compilations : build;
    }
    return recorded(run, [&] { return call(given); });
}

}  // namespace

// program.py defines COMPILERS as one of these for each other method that may compile a Pipeline.
#define COMPILER(symbol)                                                                      \
    extern "C" void symbol(Word self, Word a, Word b, Word c) {                               \
        if (!realizing) {                                                                     \
            Lock lock(recorder.mutex);                                                        \
            recorder.builds.clear();                                                          \
        }                                                                                     \
        ((void (*)(Word, Word, Word, Word))dlsym(RTLD_NEXT, #symbol))(self, a, b, c);         \
    }
COMPILERS

Realization Pipeline::realize(JITUserContext *context, std::vector<int32_t> sizes, const Target &target) {
    static auto *own = original<Realization(Pipeline *, JITUserContext *, std::vector<int32_t>, const Target &)>();
    Run run{*this, target};
    run.sizes = sizes;
    return realized(run, [&](const Target &chosen) { return own(this, context, sizes, chosen); });
}

void Pipeline::realize(JITUserContext *context, RealizationArg outputs, const Target &target) {
    static auto *own = original<void(Pipeline *, JITUserContext *, RealizationArg, const Target &)>();
    Run run{*this, target};
    for (size_t at = 0; at < outputs.size(); at++) {
        Buffer<> *buffer = outputs.r ? &(*outputs.r)[at] : outputs.buffer_list ? &(*outputs.buffer_list)[at] : nullptr;
        run.outputs.push_back(!buffer ? outputs.buf : buffer->defined() ? buffer->raw_buffer() : nullptr);
    }
    realized(run, [&](const Target &chosen) { return own(this, context, std::move(outputs), chosen), true; });
}

Callable Pipeline::compile_to_callable(const std::vector<Argument> &arguments, const Target &target) {
    static auto *own = original<Callable(Pipeline *, const std::vector<Argument> &, const Target &)>();
    Target chosen = target;
    bool is_traced = defined() && trace_in_place(*this, chosen);
    Clock::time_point start = Clock::now();
    Compiled compiled{own(this, arguments, chosen), *this, target};
    compiled.seconds = seconds_since(start);
    Lock lock(recorder.mutex);
    if (!is_traced) {
        try {  // The Callable keeps the schedule that it has now.
            std::map<std::string, Parameter> parameters;
            serialize_pipeline(*this, compiled.serialized, parameters);
        } catch (const Error &) {  // Each run then says why.
        }
        recorder.callables[compiled.callable.contents.get()] = compiled;
    }
    return compiled.callable;
}

int Callable::call_argv_fast(size_t count, const void *const *values) const {
    static auto *own = original<int(const Callable *, size_t, const void *const *)>();
    Run run;
    {
        Lock lock(recorder.mutex);
        if (auto found = recorder.callables.find(contents.get()); found != recorder.callables.end()) {
            Compiled &compiled = found->second;
            run = {compiled.pipeline, compiled.target, std::exchange(compiled.seconds, "0")};
            run.as_compiled = &compiled.serialized;
        }
    }
    for (size_t at = 0; at < count; at++) {
        const Argument &argument = arguments()[at];
        if (argument.is_output()) {
            run.outputs.push_back((halide_buffer_t *)values[at]);
        } else {
            run.arguments[argument.name] = values[at];
        }
    }
    auto call = [&] { return own(this, count, values); };
    return run.pipeline.defined() ? recorded(run, call) : call();
}

// The rest do what Halide's own do, and so come to those above.

int Callable::call_argv_checked(size_t count, const void *const *values, const QuickCallCheckInfo *types) const {
    static auto *own = original<int(const Callable *, size_t, const void *const *, const QuickCallCheckInfo *)>();
    return defined() && !check_qcci(count, types) ? call_argv_fast(count, values) : own(this, count, values, types);
}

Realization Pipeline::realize(std::vector<int32_t> sizes, const Target &target) {
    return realize(nullptr, std::move(sizes), target);
}

void Pipeline::realize(RealizationArg outputs, const Target &target) {
    realize(nullptr, std::move(outputs), target);
}

Realization Func::realize(JITUserContext *context, std::vector<int32_t> sizes, const Target &target) {
    _halide_user_assert(defined()) << "Can't realize undefined Func.\n";
    return pipeline().realize(context, std::move(sizes), target);
}

Realization Func::realize(std::vector<int32_t> sizes, const Target &target) {
    return realize(nullptr, std::move(sizes), target);
}

void Func::realize(JITUserContext *context, Pipeline::RealizationArg outputs, const Target &target) {
    pipeline().realize(context, std::move(outputs), target);
}

void Func::realize(Pipeline::RealizationArg outputs, const Target &target) {
    realize(nullptr, std::move(outputs), target);
}

Callable Func::compile_to_callable(const std::vector<Argument> &arguments, const Target &target) {
    return pipeline().compile_to_callable(arguments, target);
}

Callable AbstractGenerator::compile_to_callable(const JITHandlers *handlers, const std::map<std::string, JITExtern> *externs) {
    Pipeline pipeline = build_pipeline();
    std::vector<Argument> arguments;
    for (const ArgInfo &info : arginfos()) {
        for (const Parameter &each : info.dir == ArgInfoDirection::Input ? input_parameter(info.name) : std::vector<Parameter>()) {
            arguments.emplace_back(each.name(), each.is_buffer() ? Argument::InputBuffer : Argument::InputScalar,
                                   each.type(), each.dimensions(), each.get_argument_estimates());
        }
    }
    if (handlers) {
        pipeline.jit_handlers() = *handlers;
    }
    if (externs) {
        pipeline.set_jit_externs(*externs);
    }
    return pipeline.compile_to_callable(arguments, context().target());
}

Callable Halide::create_callable_from_generator(const GeneratorContext &context, const std::string &name, const GeneratorParamsMap &params) {
    AbstractGeneratorPtr generator = get_registered_generators().create(name, context);
    _halide_user_assert(generator) << "There is no Generator with the name '" << name << "' currently available.";
    generator->set_generatorparam_values(params);
    return generator->compile_to_callable();
}

Callable Halide::create_callable_from_generator(const Target &target, const std::string &name, const GeneratorParamsMap &params) {
    return create_callable_from_generator(GeneratorContext(target), name, params);
}
