// The Generator of dilate.py, in C++. Run it with: halide-viz run pipelines/dilate.cpp

#include "Halide.h"

using namespace Halide;

// Each point is the brightest of its 3x3 neighbourhood.
class Dilate : public Generator<Dilate> {
public:
    GeneratorParam<bool> vectorize{"vectorize", true};
    GeneratorParam<int> strip{"strip", 0};  // Rows for each parallel task, or 0 for no tasks.

    Input<Buffer<float, 2>> src{"src"};
    Output<Buffer<float, 2>> dilated{"dilated"};

    void generate() {
        Var x("x"), y("y"), xi("xi"), yi("yi");
        Func edged = BoundaryConditions::repeat_edge(src);
        Func tallest("tallest");
        tallest(x, y) = max(edged(x, y - 1), edged(x, y), edged(x, y + 1));
        dilated(x, y) = max(tallest(x - 1, y), tallest(x, y), tallest(x + 1, y));

        if (using_autoscheduler()) {
            return;
        }
        if (get_target().has_gpu_feature()) {
            dilated.gpu_tile(x, y, xi, yi, 16, 16);
            return;
        }
        if (strip > 0) {
            dilated.split(y, y, yi, strip).parallel(y);
        }
        tallest.compute_at(dilated, strip > 0 ? yi : y);
        if (vectorize) {
            tallest.vectorize(x, natural_vector_size<float>());
            dilated.vectorize(x, natural_vector_size<float>());
        }
    }
};

HALIDE_REGISTER_GENERATOR(Dilate, dilate_cpp)
