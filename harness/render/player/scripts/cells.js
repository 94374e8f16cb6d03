// Paints a run's cells as render/cells.py does: large ones as shapes, small ones as pixels.

const FADED = 150;

class CellPainter {
  constructor(run) {
    this.run = run;
    this.pictures = new Map();
    // What inspect() found. Fields, since an object for each cell would be too slow.
    this.colour = this.storing = this.loading = this.repeats = this.mark = 0;
    this.freed = false;
  }

  /** Call before each frame. */
  prepare(look, view) {
    const { run } = this;
    if (look !== this.look || view !== this.view || run.selection !== this.selection || run.finished !== this.summary) {
      for (const picture of this.pictures.values()) picture.stale = true;
    }
    Object.assign(this, { look, view, selection: run.selection, summary: run.finished });
    this.numbers = []; // Written last, so that no line covers them.
    this.mode = view.known ? view.name : "tasks";
    this.marks = run.selection && !run.history.no_sources ? run.selection.marks : null;
  }

  glow(change) {
    const from = this.run.glowsFrom;
    for (let age = 0; age < from.length; age++) if (change >= from[age]) return this.look.glows[age];
    return 0;
  }

  inspect(cell, channels) {
    const { run, look, mode, view } = this, { replay, changes, spots } = run;
    let colour = 0, repeats = 0, figure = 0;
    let store = NONE, load = NONE, filled = false, live = false, invalid = false;
    for (let spot = cell; spot < cell + channels; spot++) {
      const shade = run.shadeOf(spot), cells = Math.max(spots.cells[spot], 1);
      filled ||= shade !== EMPTY_SHADE;
      invalid ||= shade === INVALID_SHADE;
      live ||= replay.live[spot] > 0 || spots.shade[spot] !== EMPTY_SHADE;
      colour = channels === 1 ? look.shades[shade] : (colour << 8) | (shade < SHADES ? shade : 0);
      repeats = Math.max(repeats, replay.pure[spot] / cells - 1);
      if (mode === "recompute") figure = Math.max(figure, replay.pure[spot] / cells);
      else if (mode === "loads") figure = Math.max(figure, replay.loads[spot] / cells);
      else if (mode === "reuse") figure = Math.max(figure, run.waitOf(spot));
      store = Math.max(store, replay.lastStore[spot]);
      load = Math.max(load, replay.lastLoad[spot]);
    }
    this.storing = this.glow(store);
    this.loading = this.glow(load);
    this.repeats = invalid ? 0 : Math.min(Math.floor(4 * repeats + 0.999), look.repeat_tints.length - 1);
    this.mark = this.marks ? this.marks[cell] : 0;
    this.freed = false;

    const worker = store === NONE ? NONE : changes.worker[store];
    if (!filled) colour = look.empty;
    else if (invalid) colour = look.invalid;
    else if (figure || mode === "loads") {
      colour = look.heat[Math.floor(255 * clamp((figure - view.low) / (view.high - view.low || 1), 0, 1))];
    } else if (mode === "tasks" && worker !== NONE) colour = mix(colour, look.workers[worker], look.task_tint);
    else if (mode !== "values") colour = mix(look.empty, colour, look.no_figure);
    else if (this.summary) colour = spots.held[cell] ? colour : mix(look.empty, colour, look.not_held);
    else {
      if (worker !== NONE && channels === 1) colour = mix(colour, look.workers[worker], look.worker_tint);
      if (!live) colour = mix(look.empty, colour, look.freed);
      this.freed = !live;
    }
    this.colour = colour;
  }

  /** With a cell selected, what has nothing to do with it steps back. */
  faded(colour) {
    return this.marks && !this.mark ? mix(colour, this.look.empty, FADED) : colour;
  }

  /** A cell too small for a mark in its corner shows its repeats as a tint. */
  tinted() {
    if (!this.repeats || this.mode !== "values") return this.colour;
    return mix(this.colour, this.look.waste, this.look.repeat_tints[this.repeats]);
  }

  pixel(cell, channels) {
    this.inspect(cell, channels);
    const { look, mark } = this;
    let colour = this.tinted();
    if (this.loading) colour = mix(colour, look.load, (this.loading * 3) >> 2);
    if (this.storing) colour = mix(colour, look.store, this.storing);
    colour = mark & SOURCE ? look.load : mark & USER ? look.store : this.faded(colour);
    if (this.colour === look.invalid) colour = look.invalid;
    return 0xff000000 | ((colour & 255) << 16) | (colour & 0xff00) | (colour >> 16);
  }

  /** A canvas for each of a panel's planes, with a pixel for each cell. */
  planesOf(panel) {
    if (!this.pictures.has(panel)) this.pictures.set(panel, newPicture(panel));
    const picture = this.pictures.get(panel), { pixels } = picture, { run } = this;
    const { firstSpot, endSpot, channels, planeCells, realCells } = panel, spots = run.changes.spot;
    // Only the cells that changed since the last time, or glowed then, or glow now, can differ.
    const from = Math.min(picture.from, run.glowsFrom.at(-1)), to = Math.max(picture.to, run.replay.applied);
    let touched = picture.stale || to - from > 2 * run.panelNumbers.length;
    if (touched) {
      for (let first = 0; first < pixels.length; first += planeCells) {
        for (let at = first; at < first + realCells; at++) pixels[at] = this.pixel(firstSpot + at * channels, channels);
      }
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
    Object.assign(picture, { stale: false, from: run.glowsFrom.at(-1), to: run.replay.applied });
    if (touched) for (const { canvas, image } of picture.planes) canvas.getContext("2d").putImageData(image, 0, 0);
    return picture.planes.map(({ canvas }) => canvas);
  }

  /** A store fills the cell, a load rings it, a free shrinks it, a repeat marks its corner. */
  drawShape(pen, panel, cell, x, y, width, height) {
    this.inspect(cell, panel.channels);
    const { look, storing, loading, mark } = this;
    const side = Math.min(width, height), roomy = side + 2 >= look.numbers_from * devicePixelRatio;
    const tiny = side + 1 < look.shapes_from * devicePixelRatio, colour = tiny ? this.tinted() : this.colour;
    let inner = mix(mix(colour, look.load, loading >> 1), look.store, storing);
    let rim = mix(this.freed ? look.empty : colour, look.store, storing);
    rim = mix(rim, look.load, loading > storing || storing === 256 ? loading : 0);
    if (mark & SOURCE) [inner, rim] = [mix(colour, look.load, 128), look.load];
    else if (mark & USER) [inner, rim] = [mix(colour, look.store, 200), look.store];
    [inner, rim] = [colour === look.invalid ? colour : this.faded(inner), this.faded(rim)];
    const edge = Math.max(Math.floor(side / (roomy ? 12 : 7)), 1);
    pen.fill(x, y, width, height, rim);
    if (inner !== rim) pen.fill(x + edge, y + edge, width - 2 * edge, height - 2 * edge, inner);
    if (mark === USER && !roomy) pen.disc(x + width / 2, y + height / 2, side / 6, look.background);
    if (colour === look.invalid && !roomy) {
      const [left, top, right, bottom] = [x + edge, y + edge, x + width - edge, y + height - edge];
      pen.line([[left, top], [right, bottom]], look.background, devicePixelRatio);
      pen.line([[right, top], [left, bottom]], look.background, devicePixelRatio);
    }
    if (this.repeats && !tiny) {
      const size = Math.ceil((side * look.repeat_marks[this.repeats]) / (roomy ? 384 : 256));
      pen.polygon([[x + width - size, y], [x + width, y], [x + width, y + size]], this.faded(look.waste));
    }
    const value = roomy && panel.exact && panel.channels === 1 ? this.run.valueOf(cell) : null;
    if (value === null) return;
    const quiet = (this.freed || this.marks) && !mark;
    const ink = quiet ? look.muted : inkOn(inner);
    const size = Math.min(side * 0.24, 17 * devicePixelRatio);
    const text = abbreviate(value, Math.floor((0.94 * width) / (0.61 * size)));
    this.numbers.push([text, x + width / 2, y + height * 0.82, size, ink, { align: "center", halo: inner }]);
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
