// Paints a run's cells as render/cells.py does: large ones as shapes, small ones as pixels.

const SHAPES_FROM = 6, FEW_CELLS = 1024, NUMBERS_FROM = 38;
const FADED = 150;

class CellPainter {
  constructor(run) {
    this.run = run;
    this.pictures = new Map();
    // What look() found. Fields, since an object for each cell would be too slow.
    this.colour = this.storing = this.loading = this.repeats = this.mark = 0;
    this.freed = false;
  }

  /** Call before each frame. */
  prepare(palette, view) {
    const { run } = this;
    if (palette !== this.palette || view !== this.view || run.selection !== this.selection) {
      for (const picture of this.pictures.values()) picture.stale = true;
    }
    Object.assign(this, { palette, view, selection: run.selection });
    this.mode = view.known ? view.name : "unknown";
    this.marks = run.selection && !run.ledger.noSources ? run.selection.marks : null;
  }

  glow(change) {
    const from = this.run.glowsFrom;
    return change < from[2] ? 0 : change >= from[0] ? 256 : change >= from[1] ? 128 : 64;
  }

  look(cell, channels) {
    const { replay, changes, spots } = this.run, { palette, mode } = this;
    let colour = 0, cells = 0, pure = 0, loads = 0, repeats = 0, wait = 0;
    let store = NONE, load = NONE, filled = false, live = false, invalid = false;
    for (let spot = cell; spot < cell + channels; spot++) {
      const stored = replay.lastStore[spot], loaded = replay.lastLoad[spot];
      const shade = stored === NONE ? spots.shade[spot] : changes.shade[stored];
      filled ||= shade !== EMPTY_SHADE;
      invalid ||= shade === INVALID_SHADE;
      live ||= replay.live[spot] > 0 || spots.shade[spot] !== EMPTY_SHADE;
      colour = channels === 1 ? palette.shades[shade] : (colour << 8) | (shade < SHADES ? shade : 0);
      cells += spots.cells[spot];
      pure += replay.pure[spot];
      loads += replay.loads[spot];
      repeats += Math.max(replay.pure[spot] - spots.cells[spot], 0);
      if (loaded !== NONE) wait = Math.max(wait, replay.longestWait[loaded]);
      store = Math.max(store, stored);
      load = Math.max(load, loaded);
    }
    this.storing = this.glow(store);
    this.loading = this.glow(load);
    this.repeats = repeats ? repeats / Math.max(cells, 1) : 0;
    this.freed = filled && !live && mode === "values";
    this.mark = this.marks ? this.marks[cell] : 0;
    if (invalid) colour = palette.invalid;

    let heat = -1;
    if (mode === "recompute" && pure) heat = this.repeats / (this.view.most - 1);
    else if (mode === "loads") heat = loads / Math.max(cells, 1) / this.view.most;
    else if (mode === "reuse" && wait) heat = (wait - 1) / Math.max(Math.log2(this.view.most) - 1, 1);
    const worker = store === NONE ? NONE : changes.worker[store];
    if (!filled) colour = palette.empty;
    else if (heat >= 0) colour = palette.heats[Math.floor(255 * Math.min(heat, 1))];
    else if (worker !== NONE && !invalid) {
      colour = mix(colour, palette.workers[worker], mode === "tasks" ? 230 : channels === 1 ? 70 : 0);
    } else if (mode !== "values") colour = mix(palette.empty, colour, 90);
    if (this.freed) colour = mix(palette.empty, colour, 64);
    this.colour = colour;
  }

  /** With a cell selected, what has nothing to do with it steps back. */
  faded(colour) {
    return this.marks && !this.mark ? mix(colour, this.palette.empty, FADED) : colour;
  }

  /** A cell too small for a mark in its corner shows its repeats as a tint. */
  tinted() {
    if (!this.repeats || this.mode !== "values") return this.colour;
    return mix(this.colour, this.palette.waste, Math.min(Math.floor(110 + 60 * this.repeats), 230));
  }

  pixel(cell, channels) {
    this.look(cell, channels);
    const { palette, mark } = this;
    let colour = this.tinted();
    if (this.loading) colour = mix(colour, palette.load, (this.loading * 3) >> 2);
    if (this.storing) colour = mix(colour, palette.store, this.storing);
    colour = mark & SOURCE ? palette.load : mark & USER ? palette.store : this.faded(colour);
    return 0xff000000 | ((colour & 255) << 16) | (colour & 0xff00) | (colour >> 16);
  }

  /** A canvas for each of a panel's planes, with a pixel for each cell. */
  planesOf(panel) {
    if (!this.pictures.has(panel)) this.pictures.set(panel, newPicture(panel));
    const picture = this.pictures.get(panel), { pixels } = picture, { run } = this;
    const { firstSpot, endSpot, channels } = panel, spots = run.changes.spot;
    // Only the cells that changed since the last time, or glowed then, or glow now, can differ.
    const from = Math.min(picture.from, run.glowsFrom[2]), to = Math.max(picture.to, run.replay.applied);
    let touched = picture.stale || to - from > 2 * run.panelNumbers.length;
    if (touched) {
      for (let at = 0; at < pixels.length; at++) pixels[at] = this.pixel(firstSpot + at * channels, channels);
    } else {
      const due = picture.due;
      for (let change = from; change < to; change++) {
        const spot = spots[change];
        if (spot < firstSpot || spot >= endSpot) continue;
        due[((spot - firstSpot) / channels) | 0] = 1;
        touched = true;
      }
      for (let at = due.indexOf(1); at >= 0 && at < due.length; at++) {
        if (due[at]) pixels[at] = this.pixel(firstSpot + at * channels, channels);
        due[at] = 0;
      }
    }
    Object.assign(picture, { stale: false, from: run.glowsFrom[2], to: run.replay.applied });
    if (touched) for (const { canvas, image } of picture.planes) canvas.getContext("2d").putImageData(image, 0, 0);
    return picture.planes.map(({ canvas }) => canvas);
  }

  /** A store fills the cell, a load rings it, a free shrinks it, a repeat marks its corner. */
  drawShape(pen, panel, cell, x, y, width, height) {
    this.look(cell, panel.channels);
    const { palette, storing, loading, mark } = this;
    const side = Math.min(width, height), roomy = side >= NUMBERS_FROM * devicePixelRatio;
    const tiny = side < SHAPES_FROM * devicePixelRatio, colour = tiny ? this.tinted() : this.colour;
    let inner = mix(mix(colour, palette.load, loading >> 1), palette.store, storing);
    let rim = mix(this.freed ? palette.empty : colour, palette.store, storing);
    rim = mix(rim, palette.load, loading > storing || storing === 256 ? loading : 0);
    if (mark & SOURCE) [inner, rim] = [mix(colour, palette.load, 128), palette.load];
    else if (mark & USER) [inner, rim] = [mix(colour, palette.store, 200), palette.store];
    [inner, rim] = [this.faded(inner), this.faded(rim)];
    const edge = Math.max(Math.floor(side / (roomy ? 12 : 7)), 1);
    pen.fill(x, y, width, height, rim);
    if (inner !== rim) pen.fill(x + edge, y + edge, width - 2 * edge, height - 2 * edge, inner);
    if (mark === USER && !roomy) pen.disc(x + width / 2, y + height / 2, side / 6, palette.background);
    if (colour === palette.invalid && !roomy) {
      const [left, top, right, bottom] = [x + edge, y + edge, x + width - edge, y + height - edge];
      pen.line([[left, top], [right, bottom]], palette.background, devicePixelRatio);
      pen.line([[right, top], [left, bottom]], palette.background, devicePixelRatio);
    }
    if (this.repeats && !tiny) {
      const size = side * Math.min(0.36 + 0.16 * Math.log2(1 + this.repeats), 0.9) * (roomy ? 0.62 : 1);
      pen.polygon([[x + width - size, y], [x + width, y], [x + width, y + size]], this.faded(palette.waste));
    }
    const value = roomy && panel.exact && panel.channels === 1 ? this.run.valueOf(cell) : null;
    if (value === null) return;
    const quiet = (this.freed || this.marks) && !mark;
    const ink = quiet ? palette.muted : isBright(inner) ? 0x10141a : 0xf0f4f8;
    const size = Math.min(side * 0.26, 20 * devicePixelRatio);
    pen.text(abbreviate(value), x + width / 2, y + height * 0.82, size, ink, { align: "center" });
  }
}

function newPicture({ columns, rows, planes, planeCells }) {
  const pixels = new Int32Array(planes * planeCells);
  const planeOf = (_, plane) => ({
    canvas: element("canvas", { width: columns, height: rows }),
    image: new ImageData(new Uint8ClampedArray(pixels.buffer, 4 * plane * planeCells, 4 * planeCells), columns),
  });
  const due = new Uint8Array(pixels.length);
  return { pixels, due, planes: Array.from({ length: planes }, planeOf), stale: true, from: 0, to: 0 };
}
