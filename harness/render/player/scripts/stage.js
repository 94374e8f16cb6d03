// Draws a run's panels, with their labels, arrows and overlays.

const LARGEST_NAME = 18, MOST_OUTLINES = 1000;

class Stage {
  constructor(run, canvas) {
    Object.assign(this, { run, canvas });
    this.pen = new Pen(canvas);
    this.camera = new Camera(run);
    this.cells = new CellPainter(run);
    this.shown = [];
    canvas.addEventListener("contextrestored", () => (this.shown = []));
  }

  /** `hovered` has the cell and the Func under the pointer, if any. */
  draw(look, view, { cell = null, func = null }) {
    const { run, canvas, camera } = this;
    this.look = look;
    this.unit = Math.max(Math.round(devicePixelRatio), 1);
    const shown = [
      Math.min(run.step, run.end), run.glowsFrom.at(-1), run.selection, look, view, cell, func,
      canvas.width, canvas.height, camera.diagram, camera.zoom, ...camera.centre,
    ];
    if (shown.every((each, at) => each === this.shown[at])) return;
    this.shown = shown;
    canvas.closest(".run").classList.toggle("zoomed", camera.zoom > 1);
    // Text grows less than the cells do.
    this.textScale = Math.min(camera.scale, (LARGEST_NAME * devicePixelRatio) / camera.diagram.nameSize);
    this.pen.fill(0, 0, canvas.width, canvas.height, look.background);
    this.drawArrows(func);
    this.cells.prepare(look, view);
    for (const panel of camera.panels) this.drawPanel(panel);
    const bold = camera.diagram.nameSize * this.textScale > 13 * devicePixelRatio ? 2 : 1;
    if (run.finished) {
      this.drawRegions(run.pieces, look.muted, 1);
      if (!run.selection) this.drawStrokes();
      this.drawRegions(run.held, look.held, bold + 1);
    }
    for (const number of this.cells.numbers) this.pen.text(...number);
    const { first, end } = run.outlines;
    this.drawRegions(run.outlines, look.text, bold, (at) => first[at] <= run.step && run.step < end[at]);
    this.drawMarkers();
    for (const box of camera.diagram.boxes) this.drawLabels(box);
    if (cell !== null) this.drawRing(cell, 1);
    if (run.selection) this.drawRing(run.selection.cell, 2);
  }

  /** Those of the Func under the pointer stand out, on top of the others. */
  drawArrows(func) {
    const { camera, pen, look } = this, head = 0.6 * camera.diagram.nameSize * this.textScale;
    for (const lit of [false, true]) {
      for (const [producer, consumer, indirect, corners] of camera.diagram.arrows) {
        if (lit !== (producer === func || consumer === func)) continue;
        pen.arrow(corners.map((corner) => camera.point(corner)), lit ? look.text : look.line, head, head / 5.5, indirect);
      }
    }
  }

  /** While a zoom shows part of a panel, its name stays in view. */
  drawLabels({ body, dashed, labels, footnote, hidden }) {
    const { camera, canvas, pen, look, unit, textScale } = this, [x, y, width, height] = camera.rect(body);
    if (x > canvas.width || y > canvas.height || x + width < 0 || y + height < 0) return;
    if (dashed) {
      // A zoom does not move the edge away from the cells.
      const gap = Math.round(3 * textScale), below = Math.round((dashed[3] - body[3] - 3) * textScale);
      pen.frame([x - gap + unit, y - gap + unit, width + 2 * (gap - unit), height + gap + below - 2 * unit], look.muted, unit, [gap + unit, gap + unit]);
    }
    const busy = this.run.cursors().some(({ func }) => hidden.includes(func));
    const [, , [, rise], nameSize] = labels[0], top = (1.2 * nameSize - rise) * textScale;
    const pinned = camera.zoom > 1 ? [Math.max(x, 6 * unit), Math.max(y, top)] : [x, y];
    for (const [text, anchor, [across, down], size, ink] of labels) {
      // The layout gave each character a whole number of pixels.
      const pixels = (Math.min(size, Math.round(0.6 * size) / 0.6) * textScale) / 1.01;
      const [left, baseline] = down < 0 ? pinned : camera.point(anchor);
      const place = [left + across * textScale, baseline + down * textScale];
      const lit = busy && text === footnote, margin = (lit ? 2 : 6) * unit;
      if (lit || (down < 0 && (left > x || baseline > y))) {
        pen.fill(place[0] - margin, place[1] - 1.05 * pixels, 0.61 * pixels * text.length + 2 * margin, 1.4 * pixels, lit ? look.store : look.background);
      }
      pen.text(text, ...place, pixels, lit ? inkOn(look.store) : look[ink], { bold: ink !== "muted" });
    }
  }

  drawPanel(panel) {
    const { camera, canvas, pen } = this, gap = camera.gap(panel);
    const pictures = gap ? null : this.cells.planesOf(panel);
    for (let plane = 0; plane < panel.planes; plane++) {
      const [x, y, width, height] = camera.planeRect(panel, plane);
      if (pictures) {
        pen.context.imageSmoothingEnabled = width < panel.columns;
        pen.context.drawImage(pictures[plane], x, y, width, height);
        continue;
      }
      const columns = visibleSpans(x, width, panel.columns, canvas.width);
      for (const [row, top, tall] of visibleSpans(y, height, panel.rows, canvas.height)) {
        for (const [column, left, wide] of columns) {
          if (row * panel.columns + column >= panel.realCells) break;
          this.cells.drawShape(pen, panel, panel.spotAt(plane, column, row), left, top, wide - gap, tall - gap);
        }
      }
    }
  }

  colourOf(worker, serial) {
    return worker === NONE ? serial : this.look.workers[worker];
  }

  drawRegions({ low, high, worker }, serial, thickest, current = () => true) {
    const { run, camera, pen, unit } = this;
    for (let at = 0, drawn = 0; at < low.length && drawn < MOST_OUTLINES; at++) {
      if (!current(at) || !camera.shows(low[at])) continue;
      const panel = run.panelOf(low[at]), blocks = panel.blocksBetween(low[at], high[at]);
      for (const block of blocks) {
        const rect = camera.blockRect(panel, ...block), room = Math.floor(Math.min(rect[2], rect[3]) / unit / (7 + blocks.length));
        pen.frame(rect, this.colourOf(worker[at], serial), unit * Math.min(thickest, 1 + room));
      }
      drawn++;
    }
  }

  /** Steps to a neighbour are solid, jumps faint, and the lanes of a vector one thick bar. */
  drawStrokes() {
    const { run, camera, pen, look, unit } = this, { strokes } = run;
    for (const [at, start] of strokes.start.entries()) {
      const end = strokes.end[at], inVector = strokes.vector[at], worker = strokes.worker[at];
      const size = camera.shows(start) ? camera.cellSize(run.panelOf(start)) : 0, pixels = size * devicePixelRatio;
      if (size < look.shapes_from + 1) continue; // The lines would hide the cells.
      const ends = [start, end].map((spot) => {
        const [x, y, width, height] = camera.cellRect(spot);
        return [x + Math.floor(width / 2) + 0.5, y + Math.floor(height * (size > look.numbers_from ? 0.38 : 0.5)) + 0.5];
      });
      const jumps = !inVector && Math.hypot(ends[0][0] - ends[1][0], ends[0][1] - ends[1][1]) > 1.3 * pixels;
      const thickness = inVector ? pixels / 5 : size >= 30 && !jumps ? 2 * unit : size < 8 ? 1 : unit;
      pen.context.globalAlpha = jumps ? (size < 8 ? 0.2 : 0.4) : 1;
      pen.line(ends, this.colourOf(worker, look.store), thickness);
    }
    pen.context.globalAlpha = 1;
  }

  /** Each worker's badge, and a ring around a first NaN whose cell is too small to notice. */
  drawMarkers() {
    const { run, pen, look, camera, unit } = this;
    const radius = Math.max((camera.diagram.nameSize * this.textScale) / 2, 6 * devicePixelRatio);
    for (const [since, spot] of run.nonfinite) {
      if (since > run.step || !camera.shows(spot)) continue;
      const [x, y, width, height] = camera.cellRect(spot);
      if (width >= radius) continue;
      pen.ring(x + width / 2, y + height / 2, radius, look.background, 4 * unit);
      pen.ring(x + width / 2, y + height / 2, radius, look.invalid, 2 * unit);
    }
    for (const { worker, spot } of run.cursors()) {
      if (worker === WORKERS || !camera.shows(spot)) continue;
      const [left, top, width] = camera.cellRect(spot), x = left + width + radius / 3, y = top - radius / 3;
      pen.disc(x, y, radius, look.workers[worker]);
      pen.text(String(worker + 1), x, y + radius / 2, 1.4 * radius, look.background, { bold: true, align: "center" });
    }
  }

  /** Never so small that it is lost in a large image. */
  drawRing(cell, thickness) {
    if (!this.camera.shows(cell)) return;
    const [x, y, width, height] = this.camera.cellRect(cell);
    const grown = Math.max(Math.round((7 * this.unit - width) / 2), 0);
    const ring = [x - grown, y - grown, width + 2 * grown, height + 2 * grown];
    this.pen.frame(ring, this.look.background, (thickness + 1) * this.unit);
    this.pen.frame(ring, this.look.text, thickness * this.unit);
  }
}

/** The index, first pixel and length of each of `count` cells that reaches into 0..limit. */
function visibleSpans(start, length, count, limit) {
  const edge = (at) => start + Math.floor((length * at) / count), spans = [];
  for (let at = Math.max(Math.floor((-start * count) / length), 0); at < count && edge(at) < limit; at++) {
    spans.push([at, edge(at), edge(at + 1) - edge(at)]);
  }
  return spans;
}
