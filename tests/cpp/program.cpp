// A program that uses the JIT. Its argument says which part runs.
#include "Halide.h"

using namespace Halide;

Var x("x"), y("y");

void schedules() {
    for (int choice = 0; choice < 3; choice++) {
        Func wave, mean;
        wave(x, y) = sin(x * y);
        mean(x, y) = (wave(x, y) + wave(x, y + 1) + wave(x + 1, y) + wave(x + 1, y + 1)) / 4;
        if (choice == 2) {
            wave.compute_at(mean, y);
        }
        if (choice != 1) {
            mean.print_loop_nest();
            mean.realize({4, 4});
        } else {
            wave.compute_root();
            Pipeline(mean.parallel(y)).realize({4, 4}, get_host_target());
        }
    }
}

void calls() {
    Func pair("pair");
    pair(x) = {x, x * 2};
    pair.trace_stores();
    Buffer<int> first(4), second(4);
    first.set_min(100);
    second.set_min(100);
    pair.realize({first, second});
    pair.realize(Realization(std::vector<Buffer<>>{Buffer<int>(nullptr, 4), Buffer<int>(nullptr, 4)}));

    ImageParam indices(Int(32), 1, "indices");
    indices.dim(0).set_stride(Expr());
    Param<int> offset("offset");
    Buffer<int> table(100, "table");
    table.fill([](int at) { return at; });
    Func picked("picked");
    Expr is_negative = reinterpret<int>(select(x == 0, -0.0f, 1.0f)) < 0;
    picked(x) = table(clamp(indices(7) + offset + select(is_negative, 20, 0), 0, 99));
    int values[] = {1, 2, 10};
    halide_dimension_t flipped = {7, 3, -1};
    Buffer<int> one(1);
    picked.compile_to_callable({indices, offset})(Buffer<int>(values + 2, 1, &flipped), 5, one);
    printf("picked %d\n", one(0));

    for (int repeat = 0; repeat < 3; repeat++) {
        Func again("again");
        again(x) = x;
        again.realize({8});
    }

    Func inner("inner"), outer("outer");
    inner(x) = x;
    outer(x) = inner(x) + inner(x + 1);
    outer.realize({4});
    inner.compute_root();
    outer.realize({4});

    try {
        Func unbound("unbound");
        unbound(x) = indices(x);
        unbound.realize({2});
    } catch (const Error &) {
        printf("caught\n");
    }
    printf("LD_PRELOAD is %s\n", getenv("LD_PRELOAD") ? "set" : "not set");
}

// One line runs one compiled pipeline, on values that change twice.
void repeats() {
    Buffer<int> indices(1, "indices"), table(100, "table"), out(1);
    table.fill(0);
    Param<int> offset("offset");
    Func index("index"), picked("picked");
    index(x) = clamp(indices(x) + offset, 0, 99);
    picked(x) = table(index(x));
    for (int call = 0; call < 6; call++) {
        indices(0) = call < 3 ? 1 : 2;
        offset.set(call < 5 ? 10 : 20);
        picked.realize(out);
    }
}

int count = 0;

extern "C" int counted(int) {
    return ++count;
}
HalideExtern_1(int, counted, int);

int main(int, char **arguments) {
    std::string part = arguments[1];
    if (part == "schedules") {
        schedules();
    } else if (part == "calls") {
        calls();
    } else if (part == "repeats") {
        repeats();
    } else {
        Func outside("outside");
        outside(x) = counted(x);
        outside.realize({4});
        printf("%d calls\n", count);
    }
}
