// Calls the pipeline that dilate.py compiles ahead of time. Nothing here knows about tracing:
// that comes from the target that the library was compiled for.

#include <cstdio>

#include "HalideBuffer.h"
#include "dilate.h"

int main() {
    constexpr int side = 16;
    Halide::Runtime::Buffer<float> src(side, side), dilated(side, side);
    src.for_each_element([&](int x, int y) {
        const bool is_dot = x % 5 == 2 && y % 5 == 2;
        src(x, y) = is_dot ? 1.0f : 0.0f;
    });

    if (dilate(src, dilated) != 0) {
        return 1;
    }

    int lit = 0;
    dilated.for_each_value([&](float value) { lit += value > 0; });
    std::printf("%d of %d points are lit\n", lit, side * side);
    return 0;
}
