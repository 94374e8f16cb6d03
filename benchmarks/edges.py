"""An edge detector on a colour picture of four million points, with schedules as they ship."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


@harness.pipeline(time_size=(2560, 1536))  # type: ignore[untyped-decorator]
def edges(width: int, height: int) -> hl.Func:
    photo = harness.image("photo", hl.Float(32), (width + 6, height + 6, 3))
    luma, across, down, strength = hl.funcs("luma across down strength")
    red, green, blue = (hl.f32(weight) * photo[x, y, c] for c, weight in enumerate((0.3, 0.6, 0.1)))
    luma[x, y] = red + green + blue
    across[x, y] = sum(luma[x + 2, y + row] - luma[x, y + row] for row in range(3))
    down[x, y] = sum(luma[x + column, y + 2] - luma[x + column, y] for column in range(3))
    around = [(x + column, y + row) for column in range(3) for row in range(3)]
    strength[x, y] = hl.sqrt(sum(across[at] * across[at] + down[at] * down[at] for at in around))
    return strength


@edges.schedule(plan=["inline", "root", "tiles", "wide_tiles", "strips"])  # type: ignore[untyped-decorator]
def planned(luma: hl.Func, across: hl.Func, down: hl.Func, strength: hl.Func, plan: str) -> None:
    if plan == "inline":
        return
    strength.tile(x, y, xi, yi, 256 if plan == "wide_tiles" else 128, 32).vectorize(xi, 8)
    if plan in ("root", "strips"):
        strength.reorder(xi, x, yi, y)
    strength.parallel(y)
    for stage in (luma, across, down):
        stage.vectorize(x, 8)
        if plan == "root":
            stage.compute_root().parallel(y)
        elif plan == "strips":
            stage.store_at(strength, y).compute_at(strength, yi)
        else:
            stage.compute_at(strength, x)
