// The Generators of test_cpp.py. They share a file so that it is compiled once.

#include "Halide.h"

using namespace Halide;

namespace {

Var x("x"), y("y"), c("c"), yi("yi");

// Brighten RGBRGB storage.
class Brighten : public Generator<Brighten> {
public:
    GeneratorParam<int> lanes{"lanes", 4, 1, 16};
    Input<Buffer<uint8_t, 3>> src{"src"};
    Input<float> gain{"gain", 2.5f, 0.0f, 10.0f};
    Input<double> tiny{"tiny", 1e-9};
    Input<int16_t> offset{"offset"};
    Input<bool> unused{"unused", true};
    Output<Buffer<double, 3>> out{"out"};

    void generate() {
        src.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3);
        src.set_host_alignment(16);
        offset.set_estimate(-7);
        out(x, y, c) = cast<double>(src(x, y, c) * gain + offset) + tiny;
        out.set_estimates({{0, 96}, {0, 40}, {0, 3}});
        if (!using_autoscheduler()) {
            out.vectorize(x, lanes).prefetch(src, y, y, 2);
        }
    }
};

class Rows : public Generator<Rows> {
public:
    Input<Buffer<>> src{"src"};
    Output<Buffer<>> out{"out"};

    void generate() {
        Func rows("rows");
        rows(x, y) = src(x, y) + src(x + 1, y);
        out(x, y) = rows(x, y) + rows(x, y + 1);
        const int lanes = natural_vector_size(src.type());
        if (get_target().has_gpu_feature()) {
            out.gpu_tile(x, y, c, yi, 8, 8);
        } else if (get_target().has_feature(Target::HVX)) {
            out.hexagon().vectorize(x, 128).prefetch(src, y, y, 2);
            rows.compute_at(out, y).store_in(MemoryType::VTCM);
        } else {
            out.split(y, y, yi, 2)  // Two rows at a time.
                .vectorize(x, lanes);
        }
    }
};

class Noise : public Generator<Noise> {
public:
    GeneratorParam<bool> broken{"broken", false};
    Output<Buffer<int, 2>> out{"out"};

    void generate() {
        if (using_autoscheduler()) {
            std::abort();
        }
        std::printf("Making noise.\n");
        Func filled("filled");
        filled.define_extern("fill_with_seven", {}, Int(32), 2);
        filled.compute_root();
        out(x, y) = filled(x, y) + 10 * (random_int() % 100);
        if (broken) {
            out.vectorize(c, 4);
        }
        out.vectorize(x, 32);
    }
};

Func halved(Func from) {
    Var across, down;
    Func half;
    half(across, down) = from(2 * across, down) + from(2 * across + 1, down);
    return half.compute_root();
}

// It names nothing, and gives its estimates only to an autoscheduler.
class Pyramid : public Generator<Pyramid> {
public:
    Input<Buffer<float, 2>> src{"src"};
    Input<Buffer<float, 1>> taps{"taps"};
    Output<Buffer<float, 2>> out{"out"};

    void generate() {
        RDom r(0, taps.width());
        Func smooth, named("named"), levels[2];
        smooth(col, row) += src(col + r, row) * taps(r);
        levels[0](col, row) = halved(smooth)(col, row) + 1;
        levels[1](col, row) = halved(levels[0])(col, row) + 1;
        out(col, row) = levels[1](col, row);
        if (using_autoscheduler()) {
            taps.set_estimates({{0, 5}});
            out.set_estimates({{0, 40}, {0, 24}});
        }
    }

private:
    Var col, row;
};

}  // namespace

extern "C" int fill_with_seven(halide_buffer_t *out) {
    if (!out->is_bounds_query()) {
        Runtime::Buffer<int>(*out).fill(7);
    }
    return 0;
}

HALIDE_REGISTER_GENERATOR(Brighten, brighten)
HALIDE_REGISTER_GENERATOR(Rows, rows)
HALIDE_REGISTER_GENERATOR(Noise, noise)
HALIDE_REGISTER_GENERATOR(Pyramid, pyramid)
HALIDE_REGISTER_GENERATOR_ALIAS(wide, brighten, {{"lanes", "8"}})
