// Sees the user's code make Funcs and Vars, define them and schedule them, and keeps its stack at
// each call. The user's code must be linked to these definitions ahead of Halide's own.

#include "Halide.h"

#include <dlfcn.h>
#include <execinfo.h>

using namespace Halide;
using namespace Halide::Internal;

namespace {

// A call from the user's code, with Halide's name for what it acted on or made.
struct Sighting {
    std::string method, name;
    uint64_t number;  // A Func's stage, or an RVar's dimension.
    std::vector<void *> stack;
};
std::vector<Sighting> &seen = *new std::vector<Sighting>;  // It outlasts the user's globals.
std::mutex seen_mutex;
std::atomic<bool> watching = false;

std::vector<void *> stack_here() {
    std::vector<void *> stack(64);
    stack.resize(backtrace(stack.data(), stack.size()));
    return stack;
}

void see(Sighting call) {
    std::lock_guard<std::mutex> lock(seen_mutex);
    seen.push_back(std::move(call));
}

void note(const char *method, const std::string &name, size_t number) {
    if (watching) {
        see({method, name, number, stack_here()});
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

std::map<std::string, Function> funcs_of(const Pipeline &pipeline) {
    std::map<std::string, Function> funcs;
    for (const Func &output : pipeline.outputs()) {
        funcs.merge(find_transitive_calls(output.function()));
    }
    return funcs;
}

// The extern stages and functions that a pipeline calls, but for Halide's own, such as sin_f32.
std::set<std::string> externs_of(const Pipeline &pipeline) {
    struct Calls : IRGraphVisitor {
        using IRGraphVisitor::visit;
        std::set<std::string> names;
        void visit(const Call *call) override {
            IRGraphVisitor::visit(call);
            const std::string &name = call->name;
            bool is_math = call->is_pure() && (ends_with(name, "_f16") || ends_with(name, "_f32") || ends_with(name, "_f64"));
            if (call->is_extern() && !is_math && !starts_with(name, "halide_")) {
                names.insert(name);
            }
        }
    } calls;
    for (const auto &[_, func] : funcs_of(pipeline)) {
        func.accept(&calls);
        if (func.has_extern_definition() && !starts_with(func.extern_function_name(), "halide_")) {
            calls.names.insert(func.extern_function_name());
        }
    }
    return calls.names;
}

}  // namespace

// These do what Halide's own do.
Func::Func() : func(unique_name('f')) {
    see({"unnamed", name(), 0, {__builtin_return_address(0)}});
}

Var::Var() : e(Variable::make(Int(32), unique_name('v'))) {
    see({"unnamed", name(), 0, {__builtin_return_address(0)}});
}

// RVar() is inline, so it is seen by the name that it asks for. Its caller is the third frame.
std::string Halide::Internal::unique_name(char prefix) {
    using Namer = std::string (*)(char);
    static Namer original = [] {
        Dl_info own;  // The symbol is spelt differently for each standard library.
        dladdr(reinterpret_cast<void *>(Namer(unique_name)), &own);
        return reinterpret_cast<Namer>(dlsym(RTLD_NEXT, own.dli_sname));
    }();
    std::string name = original(prefix);
    void *stack[3];
    if (prefix == 'r' && backtrace(stack, 3) == 3) {
        see({"unnamed rvar", name, 0, {stack[2]}});
    }
    return name;
}

// sightings.py defines WATCHED as a WATCH for each method that defines or schedules. Whatever their
// types, the arguments of those are integers or pointers, and the longest gpu_tile has fourteen.
// So one signature passes on those of all, and a method with fewer ignores the rest.
#define WATCH(Result, Self, method, symbol)                                                        \
    extern "C" Result symbol(Self *self, Word a, Word b, Word c, Word d, Word e, Word f, Word g,   \
                             Word h, Word i, Word j, Word k, Word l, Word m, Word n) {             \
        static void *original = dlsym(RTLD_NEXT, #symbol);                                         \
        return watched<Result>(#method, original, self, a, b, c, d, e, f, g, h, i, j, k, l, m, n); \
    }
WATCHED
